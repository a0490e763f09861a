"""examples/driver_api launches a plain binary from its manifest alone."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import PATIENCE, ROOT
from running import require_target

TRANSPOSE = """
func.func @transpose(%scale: i16, %in: memref<3x5xi16>, %out: memref<5x3xi16>) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  gpu.launch blocks(%i, %by, %bz) in (%gx = %c3, %gy = %c1, %gz = %c1)
             threads(%j, %ty, %tz) in (%sx = %c5, %sy = %c1, %sz = %c1) {
    %zero = arith.constant 0 : i16
    %valid = arith.cmpi ne, %scale, %zero : i16
    cf.assert %valid, "the scale is 0"
    %x = memref.load %in[%i, %j] : memref<3x5xi16>
    %y = arith.muli %x, %scale : i16
    memref.store %y, %out[%j, %i] : memref<5x3xi16>
    gpu.terminator
  }
  return
}
"""


@pytest.fixture
def launch(kiln, tmp_path):
    """launch(module, *arrays, flags=, options=) gives the example's standard error, and the arrays afterwards."""
    target = require_target("cuda")

    def start(module, *arrays, flags=(), options=()):
        kiln("compile", "-", "-t", target, "-o", "out/", *flags, input=module)
        files = [tmp_path / f"{index}.npy" for index in range(len(arrays))]
        for file, array in zip(files, arrays, strict=True):
            np.save(file, array)
        command = [sys.executable, ROOT / "examples/driver_api/launch.py", tmp_path / "out/stdin.json", *files]
        done = subprocess.run([*command, *options], capture_output=True, text=True, timeout=PATIENCE)
        assert bool(done.returncode) == bool(done.stderr)
        return done.stderr, [np.load(file) for file in files]

    return start


def test_dynamic_shapes_with_a_grid_from_the_caller(launch, example):
    a, b = np.random.default_rng(1).normal(size=(2, 1000)).astype(np.float32)
    error, (_, _, out) = launch(example.read_text(), a, b, np.zeros_like(a), options=["--grid", "8"])
    assert not error
    np.testing.assert_allclose(out, np.tanh(a + b), atol=1e-6)


@pytest.mark.parametrize("flags", [[], ["--bare-pointers"]])
def test_scalar_and_sizes_come_from_the_manifest(launch, flags):
    values = np.arange(15, dtype=np.int16).reshape(3, 5)
    error, (_, _, out) = launch(TRANSPOSE, np.int16(-3), values, np.zeros((5, 3), np.int16), flags=flags)
    assert not error
    np.testing.assert_array_equal(out, -3 * values.T)


def test_failed_assert_has_its_message(launch):
    error, _ = launch(TRANSPOSE, np.int16(0), np.zeros((3, 5), np.int16), np.zeros((5, 3), np.int16))
    assert error == "an assert failed: the scale is 0\n"
