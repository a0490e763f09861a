"""Tab completion in real shells, and `kiln server ready`."""

import os
import pty
import re
import select
import shutil
import socket
import subprocess

import pytest
from conftest import BIN, PATIENCE, make_environment, run_kiln

SHELLS = {
    "bash": (["--norc"], "source <(kiln completion bash)"),
    "zsh": (["-f"], "autoload compinit; compinit -D -u; source <(kiln completion zsh)"),
    "fish": (["--no-config"], "kiln completion fish | source"),
}

TYPED = {
    "wa\t": "warm",
    "--server x:1 cache cl\t": "--server x:1 cache clear",
    "compile --fast\t": "compile --fast-math",
    "compile -t sm_90,gfx94\t": "compile -t sm_90,gfx942",
    "compile --emit=fat\t": "compile --emit=fatbin",
    "compile --priority b\t": "compile --priority batch",
    "compile -g my_m\t": "compile -g my_module.mlir",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_options_values_and_files(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "my_module.mlir").touch()
    flags, load = SHELLS[shell]
    # Completion asks the real program, and Enter then runs this function, which prints what the line has become.
    show = 'printf "<%s>\\n" "$*"' if shell != "fish" else 'printf "<%s>\\n" "$argv"'
    real = 'if [ "$1" = __complete ]; then command kiln "$@"; else'
    define = f"function kiln; {show}; end" if shell == "fish" else f"kiln() {{ {real} {show}; fi; }}"
    environment = make_environment({"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": tmp_path, "TERM": "vt100"})
    terminal, inner = pty.openpty()
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}

    def enter(keys):
        os.write(terminal, f"{keys}\n".encode())
        seen = ""
        while not (shown := re.search(r"<([^%<>]*)>\r\n", seen)):
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096).decode(errors="replace")
        return shown[1]

    with subprocess.Popen(["setsid", "--ctty", shell, *flags], cwd=tmp_path, env=environment, **streams) as process:
        try:
            assert enter(f"{load}; {define}; kiln ready") == "ready"
            assert {keys: enter(f"kiln {keys}") for keys in TYPED} == TYPED
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)


def test_completion_needs_no_usable_settings():
    assert "complete" in run_kiln("completion", "bash", env={"KILN_SERVER": "no address"}).stdout


def test_ready_asks_the_metrics_port(start_server):
    server = start_server("--metrics-listen=127.0.0.1:0")
    run_kiln("server", "ready", env={"KILN_METRICS_LISTEN": server.read_log("serving")[0]["metrics"]})
    assert "is not ready" in run_kiln("server", "ready", "--metrics-listen", server.address, status=1).stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "Connection refused" in run_kiln("server", "ready", "--metrics-listen", address, status=1).stderr
    assert "KILN_METRICS_LISTEN must give" in run_kiln("server", "ready", status=1).stderr
