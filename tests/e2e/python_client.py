"""What the tests of the Python client share."""

import os

import kiln
import pytest
from conftest import BIN

DOUBLE = """
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.addf %x, %x : tensor<?xf32>
  return %r : tensor<?xf32>
}
"""


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """This process without the user's own settings for Kiln, and with the built `kiln` first on PATH."""
    for name in [name for name in os.environ if name.startswith("KILN_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def client(server):
    with kiln.Client(server.address) as connected:
        yield connected


def pad(module, size):
    """The same module as `size` bytes of text."""
    return (module + "//").ljust(size, "x")
