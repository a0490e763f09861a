"""How `kiln` gets into a server that wants TLS, a client certificate or a token."""

import pytest
from certificates import Authority
from conftest import run_kiln

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with NAME.pem and NAME.key for `ca`, for `server` and `client` that it signed, and for `stranger`."""
    folder = tmp_path_factory.mktemp("pem")
    authority = Authority(folder, "ca")
    authority.issue("server", "DNS:localhost,DNS:kiln.test")
    authority.issue("client")
    Authority(folder, "stranger")
    return folder


@pytest.fixture
def start_tls(start_server, pem):
    """Starts a server with TLS, and returns a function that runs `kiln targets` against it in `pem`."""

    def start(*flags):
        server = start_server("--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key", *flags)
        port = server.address.rpartition(":")[2]

        def ask(host, *arguments, **options):
            return run_kiln("targets", "--server", f"{host}:{port}", *arguments, cwd=pem, **options)

        return ask

    return start


def get_error(done):
    (line,) = done.stderr.splitlines()
    return line


def test_server_must_be_signed_and_have_the_name(start_tls, pem):
    ask = start_tls()
    ask("localhost", "--ca-cert", "ca.pem")
    ask("tls://127.0.0.1", env={"KILN_CA_CERT": pem / "ca.pem", "KILN_SERVER_NAME": "kiln.test"})
    # Where gRPC looks first for the system's authorities.
    ask("tls://localhost", env={"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": pem / "ca.pem"})
    for arguments, message in [
        ("tls://localhost", "not signed by an authority of this system"),
        ("localhost --ca-cert stranger.pem", "not signed by 'stranger.pem'"),
        ("127.0.0.1 --ca-cert ca.pem", "is not for '127.0.0.1'"),
        ("localhost --ca-cert ca.pem --server-name other.test", "is not for 'other.test'"),
        ("127.0.0.1", "write its address as tls://"),
    ]:
        assert message in get_error(ask(*arguments.split(), status=3))


def test_tls_never_falls_back_to_plain_text(server):
    assert "does not use TLS" in get_error(run_kiln("targets", "--server", f"tls://{server.address}", status=3))


def test_client_certificate(start_tls, pem, tmp_path):
    ask = start_tls("--tls-client-ca", pem / "ca.pem")
    env = {"KILN_CA_CERT": "ca.pem"}
    ask("localhost", env=env | {"KILN_CLIENT_CERT": "client.pem", "KILN_CLIENT_KEY": "client.key"})
    both = (pem / "client.pem").read_text() + (pem / "client.key").read_text()
    (tmp_path / "both.pem").write_text(both, encoding="utf-8-sig", newline="\r\n")
    ask("localhost", "--client-cert", tmp_path / "both.pem", env=env)
    assert "give --client-cert" in get_error(ask("localhost", env=env, status=3))
    done = ask("localhost", "--client-cert", "stranger.pem", "--client-key", "stranger.key", env=env, status=3)
    assert "may not trust the client certificate" in get_error(done)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--ca-cert none.pem", "CA certificate 'none.pem': No such file"),
        ("--ca-cert ca.key", "no certificate in PEM form"),
        ("--ca-cert /dev/zero", "too large"),
        ("--client-cert client.pem", "its key is missing"),
        ("--client-key client.key", "its certificate is missing"),
        ("--client-cert client.pem --client-key client.pem", "no key in PEM form"),
        ("--client-cert client.pem --client-key server.key", "does not belong to it"),
        ("--token-file /dev/null", "it is empty"),
        ("--token-file client.key", "the token in 'client.key' must be one word"),
    ],
)
def test_unusable_file_is_named_and_not_quoted(server, pem, arguments, message):
    error = get_error(server.kiln("targets", *arguments.split(), cwd=pem, status=2))
    assert message in error
    assert "BEGIN" not in error


def test_token_comes_from_a_file_a_pipe_or_the_environment(start_server, example, tmp_path):
    (tmp_path / "tokens").write_text(f"tenant=blue token={TOKEN}\n")
    server = start_server("--tokens", tmp_path / "tokens")
    (tmp_path / "token").write_text(f"{TOKEN}\n", encoding="utf-8-sig", newline="\r\n")
    command = ["compile", example, "-t", "gfx942", "-o", tmp_path]
    server.kiln(*command, env={"KILN_TOKEN": TOKEN})
    server.kiln(*command, env={"KILN_TOKEN": "wrong", "KILN_TOKEN_FILE": tmp_path / "token"})
    server.kiln(*command, "--token-file", "/dev/stdin", input=TOKEN)
    assert "wants a token" in server.kiln(*command, status=3).stderr
    refused = server.kiln(*command, env={"KILN_TOKEN": f"not-{TOKEN}"}, status=3).stderr
    assert "does not accept the token" in refused
    assert TOKEN not in refused
    assert "admin" in server.kiln("cache", "clear", env={"KILN_TOKEN": TOKEN}, status=3).stderr
