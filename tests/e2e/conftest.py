"""Fixtures that run the real programs of build/bin."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"
# Only a hang takes this long.
PATIENCE = 120


def make_environment(extra=None):
    """This process's environment without the user's own settings for Kiln. A value of None removes a variable."""
    merged = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")} | (extra or {})
    return {name: os.fspath(value) for name, value in merged.items() if value is not None}


def run_kiln(*arguments, env=None, status=0, program=BIN / "kiln", **options):
    """Runs `kiln`, which must exit with `status` unless that is None. The options are those of subprocess.run."""
    if options.setdefault("text", True):
        options["errors"] = "backslashreplace"
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [program, *arguments], env=make_environment(env), capture_output=True, timeout=PATIENCE, **options
    )
    assert status is None or done.returncode == status, f"exit {done.returncode}, not {status}:\n{done.stderr}"
    return done


class Server:
    """A running `kilnd`. It has `address`, `cache_dir`, `process`, and `log`, the path of its standard error."""

    def __init__(self, folder, flags=(), env=None, listen="127.0.0.1:0", cache_dir=None, program=BIN / "kilnd"):
        self.cache_dir = cache_dir or folder / "cache"
        self.log = folder / "kilnd.log"
        ready, ready_writer = os.pipe()
        command = [program, "--listen", listen, "--cache-dir", self.cache_dir, "--ready-fd", str(ready_writer), *flags]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=make_environment(env), stdin=subprocess.DEVNULL, stderr=log, pass_fds=[ready_writer]
            )
        os.close(ready_writer)
        with os.fdopen(ready) as pipe:
            self.address = pipe.readline().strip()
        assert self.address, f"kilnd exited with {self.process.wait(PATIENCE)}:\n{self.log.read_text()}"

    def kiln(self, *arguments, **options):
        """Runs `kiln` against this server; see run_kiln."""
        return run_kiln("--server", self.address, *arguments, **options)

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server(*flags, env=, listen=, cache_dir=, program=) gives a Server that lasts until the test ends."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path_factory.mktemp("kilnd"), flags, **options))
        return servers[-1]

    yield start
    for started in servers:
        started.stop()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One Server with default flags for all tests that do not mind what its cache holds."""
    shared = Server(tmp_path_factory.mktemp("kilnd"))
    yield shared
    shared.stop()


@pytest.fixture
def kiln(server, tmp_path):
    """Runs `kiln` against the shared server, in the test's `tmp_path`; see run_kiln."""
    return lambda *arguments, **options: server.kiln(*arguments, **{"cwd": tmp_path, **options})


@pytest.fixture(scope="session")
def example():
    """A small module with one kernel, `tanh_sum`, that compiles for every target."""
    return ROOT / "examples" / "tanh_sum.mlir"


@pytest.fixture(scope="session")
def cuobjdump():
    return Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin", "cuobjdump")


@pytest.fixture(scope="session")
def llvm_bin():
    """The folder of llvm-readelf, mlir-opt and the other LLVM tools."""
    return Path("/usr/lib/llvm-22/bin")
