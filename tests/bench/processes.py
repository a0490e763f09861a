"""Runs programs, Kiln's daemon among them."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import kiln

from bench.paths import BIN, HELPER

Command = list[str | Path]


class Failure(Exception):
    """A program failed, or gave a wrong result. From a peer it leaves the case out, and from Kiln it ends the run."""


def find_error(diagnostics: str) -> str:
    """The message of the first error, without its place; or nothing."""
    return diagnostics.partition("error: ")[2].partition("\n")[0]


def describe_end(command: Command, status: int) -> str:
    how = f"ended with status {status}" if status > 0 else f"crashed: {signal.strsignal(-status)}"
    return f"{Path(command[0]).name} {how}"


def run_program(command: Command, environment: dict[str, str] | None = None) -> str:
    """Its standard output."""
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failure(find_error(done.stderr) or describe_end(command, done.returncode))
    return done.stdout


def run_quietly(command: Command, environment: dict[str, str] | None = None) -> None:
    """For timing: it has no pipes, and adds as little as Python can."""
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    child = os.posix_spawn(command[0], tuple(command), environment or os.environ, file_actions=silence)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise Failure(describe_end(command, status))


class Helper:
    """A running kiln-bench; Commands.h has the lines that it reads and writes."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.greeting = self.read()

    def read(self) -> list[str]:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line.split()
        raise Failure(describe_end([HELPER], self.process.wait()))

    def ask(self, line: str = "") -> list[float]:
        print(line, file=self.process.stdin, flush=True)
        return [float(word) for word in self.read()]


@contextlib.contextmanager
def start_helper(*arguments: str | Path, **variables: str) -> Iterator[Helper]:
    pipe, environment = subprocess.PIPE, os.environ | variables
    with subprocess.Popen([HELPER, *arguments], env=environment, stdin=pipe, stdout=pipe, text=True) as process:
        yield Helper(process)


@dataclass(frozen=True)
class Daemon:
    address: str
    client: kiln.Client

    def compile_afresh(self, module: bytes | str, *targets: str, emit: str = "binary") -> kiln.Compilation:
        done = self.client.compile(module, targets, emit=emit, no_cache=True)
        if any(result.source != "compiled" for result in done):
            raise Failure(f"a miss was answered from a cache: {done}")
        return done


@contextlib.contextmanager
def start_daemon(folder: Path, *flags: str) -> Iterator[Daemon]:
    """A kilnd on a Unix socket in the new `folder`. Its settings are the defaults, but for `flags`."""
    folder.mkdir()
    ready, ready_writer = os.pipe()
    command: Command = [BIN / "kilnd", f"--listen=unix:{folder}/socket", f"--cache-dir={folder}/cache"]
    # The idle exit is for a benchmark that is killed.
    command += [f"--ready-fd={ready_writer}", "--idle-exit=10m", *flags]
    with (folder / "log").open("wb") as log, subprocess.Popen(command, stderr=log, pass_fds=[ready_writer]) as process:
        try:
            os.close(ready_writer)
            with os.fdopen(ready) as pipe:
                address = pipe.readline().strip()
            if not address:
                raise Failure(f"kilnd did not start:\n{(folder / 'log').read_text()}")
            with kiln.Client(address) as client:
                yield Daemon(address, client)
        finally:
            process.terminate()
