"""A real Redis on loopback."""

import contextlib
import shutil
import signal
import socket
import subprocess

from conftest import PATIENCE, wait_until


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Redis:
    """It has `url`. With `tls`, a certificate and its key, that is all it speaks over TCP."""

    def __init__(self, folder, *flags, tls=None):
        self.folder, self.port = folder, find_free_port()
        self.url = f"redis{'s' if tls else ''}://127.0.0.1:{self.port}"
        self.flags = ["--bind", "127.0.0.1", "--unixsocket", "socket", "--save", "", "--logfile", "log", *flags]
        if tls:
            self.flags += ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
            self.flags += ["--tls-cert-file", tls[0], "--tls-key-file", tls[1]]
        else:
            self.flags += ["--port", str(self.port)]
        self.start()

    def start(self):
        # Debian's redis-server is a link to this program, in a package that would also start a service.
        program = shutil.which("redis-check-rdb")
        self.process = subprocess.Popen(["redis-server", *self.flags], executable=program, cwd=self.folder)
        wait_until(lambda: self.ask("PING") or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def ask(self, *command):
        """The words of its answer."""
        done = subprocess.run(["redis-cli", "-s", "socket", *command], cwd=self.folder, capture_output=True, text=True)
        return done.stdout.split()

    @contextlib.contextmanager
    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE)
