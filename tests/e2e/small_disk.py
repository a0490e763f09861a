"""A small file system that a test can fill, or make read-only. It lives in a namespace of its own."""

import subprocess
from pathlib import Path


class SmallDisk:
    """`path` is its root, or None if this user may not mount one."""

    def __init__(self, folder: Path, size: str) -> None:
        command = ["unshare", "--map-root-user", "--mount", "sh"]
        self.shell = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        mounted = self.run(f"mkdir disk && mount -t tmpfs -o size={size} tmpfs disk")
        self.path = Path(f"/proc/{self.shell.pid}/cwd/disk") if mounted else None

    def run(self, command: str) -> bool:
        assert self.shell.stdout
        try:
            print(f"{command}; echo $?", file=self.shell.stdin, flush=True)
        except BrokenPipeError:
            return False
        return self.shell.stdout.readline() == "0\n"

    def fill(self) -> None:
        self.run("cat /dev/zero >> disk/ballast 2> /dev/null")

    def unfill(self) -> None:
        assert self.path
        (self.path / "ballast").unlink()

    def make_read_only(self) -> None:
        assert self.run("mount -o remount,ro,bind disk")

    def close(self) -> None:
        self.shell.communicate()
