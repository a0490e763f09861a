"""What `kiln` shows on a terminal."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import termios

from conftest import BIN, PATIENCE, make_environment, wait_until

ERASE = b"\r\x1b[K"


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.shown = b""

    def read_until(self, pattern):
        while not re.search(pattern, self.shown):
            assert select.select([self.descriptor], [], [], PATIENCE)[0], self.shown
            self.shown += os.read(self.descriptor, 4096)
        return self.shown


@contextlib.contextmanager
def on_terminal(server, folder, *arguments, columns=80, env=None):
    """Runs `kiln` with a terminal for its standard error."""
    outer, inner = pty.openpty()
    termios.tcsetwinsize(inner, (24, columns))
    environment = make_environment({"TERM": "xterm", "NO_COLOR": None, "KILN_SERVER": server.address} | (env or {}))
    process = subprocess.Popen([BIN / "kiln", *arguments], stderr=inner, cwd=folder, env=environment)
    os.close(inner)
    try:
        yield Terminal(outer)
    finally:
        process.kill()
        process.wait()
        os.close(outer)


def test_progress_fits_the_line_and_is_erased_before_the_result(start_server, example, tmp_path):
    server = start_server()
    server.process.send_signal(signal.SIGSTOP)
    with on_terminal(server, tmp_path, "compile", example, "-t", "sm_90", columns=20) as terminal:
        try:
            terminal.read_until(rb"\[0/1\]")
        finally:
            server.process.send_signal(signal.SIGCONT)
        *drawn, result = terminal.read_until(rb"cubin\r\n").split(ERASE)
    assert max(map(len, drawn)) == 19
    assert result.startswith(b"sm_90  compiled")


def test_progress_names_the_stage_of_a_long_job(start_server, long_module, tmp_path):
    (tmp_path / "long.mlir").write_bytes(long_module)
    with on_terminal(start_server(), tmp_path, "compile", "long.mlir", "-t", "gfx942") as terminal:
        assert b"long.mlir" in terminal.read_until(rb"gfx942: (?!queued)\w+\r")


def test_progress_says_when_it_waits_for_a_full_server(start_server, example, tmp_path):
    server = start_server("--workers", "1", "--queue-jobs", "1")
    with server.hold_worker():
        held = server.api.start_compile(example.read_bytes(), "gfx90a", "gfx950")
        wait_until(lambda: server.api.status().queued_jobs)
        with on_terminal(server, tmp_path, "compile", example, "-t", "gfx942") as terminal:
            assert b"[0/1]" in terminal.read_until(rb"waiting for a busy server")
        held.cancel()


def test_errors_have_colour_unless_it_is_unwanted(server, tmp_path):
    (tmp_path / "k.mlir").write_text("nonsense")
    for env, coloured in [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]:
        with on_terminal(server, tmp_path, "compile", "k.mlir", "-t", "sm_90", env=env) as terminal:
            assert (b"\x1b[1;31merror:" in terminal.read_until(rb"error:")) == coloured
