"""Builds and runs C programs for either host, under qemu-user where it is not this one."""

import platform
import subprocess
from pathlib import Path

from conftest import PATIENCE, ROOT

SOURCES = Path(__file__).parent / "library"
HOSTS = {"x86-64": "x86_64", "aarch64": "aarch64"}


def check_output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, f"exit {done.returncode}:\n{done.stderr}"
    return done.stdout


class CProgram:
    """`arguments` are the compiler's. Calling it gives the standard output of a run that must succeed."""

    def __init__(self, path, *arguments, host="x86-64"):
        triple = f"{HOSTS[host]}-linux-gnu"
        flags = [f"--target={triple}", "-fuse-ld=lld", "-Wall", "-Werror", "-I", ROOT / "include"]
        check_output("clang-22", *flags, *arguments, "-o", path, cwd=path.parent)
        is_foreign = HOSTS[host] != platform.machine()
        self.command = [f"qemu-{HOSTS[host]}", "-L", f"/usr/{triple}", path] if is_foreign else [path]
        self.folder = path.parent

    def __call__(self, *arguments):
        return check_output(*self.command, *arguments, cwd=self.folder)
