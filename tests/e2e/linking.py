"""Builds and runs C programs for either host, under qemu-user where it is not this one."""

import functools
import platform
import re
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

    def __call__(self, *arguments, **options):
        return check_output(*self.command, *arguments, **{"cwd": self.folder, **options})


def list_scenarios(file):
    names = re.findall(r"^SCENARIO\((\w+)\)", (SOURCES / file).read_text(), re.M)
    assert names
    return names


class Scenarios:
    """Plays those of library/ against its modules. `folders` is the fixture `tmp_path_factory`."""

    def __init__(self, server, folders):
        self.server = server
        self.folders = folders
        self.build_program = functools.cache(self.build_program)
        self.build_library = functools.cache(self.build_library)

    def build_program(self, host):
        path = self.folders.mktemp(host) / "scenarios"
        return CProgram(path, "-std=gnu23", "-rdynamic", *SOURCES.glob("*.c"), host=host)

    def build_library(self, module, host, targets, *flags):
        path = self.folders.mktemp("library") / "library.so"
        flags = ("-t", targets, "--host", host, "--emit", "library", "-o", path, *flags)
        self.server.kiln("compile", SOURCES / module, *flags)
        return path

    def play(self, scenario, module, host, targets, *flags):
        """Fails if the scenario does. It runs in the library's folder."""
        library = self.build_library(module, host, targets, *flags)
        self.build_program(host)(library, scenario, cwd=library.parent)
