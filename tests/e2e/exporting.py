"""Exports a JAX function in each way that users do, and holds Kiln's results to JAX's own."""

import functools

import jax
import numpy as np
from running import BFLOAT16

jax.config.update("jax_platforms", "cpu")
# The reference runs once, on small arrays, so its compile time is all that counts.
jax.config.update("jax_disable_most_optimizations", True)


def lowered(function, inputs, **options):
    return jax.jit(function, keep_unused=True).lower(*inputs).as_text(**options)


with_locations = functools.partial(lowered, debug_info=True)


def exported(*shapes, constraints=()):
    """The way of `jax.export`. With `shapes`, such as "n, _", there is one for each input."""

    def export(function, inputs):
        if shapes:
            inputs = jax.export.symbolic_args_specs(tuple(inputs), shapes, constraints=constraints)
        return jax.export.export(jax.jit(function, keep_unused=True))(*inputs).mlir_module()

    return export


def to_file_type(array):
    array = np.asarray(array)
    return array.view(BFLOAT16) if array.dtype == jax.numpy.bfloat16 else array


def assert_like_jax(actual, expected, tolerance):
    """Floats may differ by `tolerance` times one more than their magnitude, and all else must be equal."""
    assert len(actual) == len(expected)
    for index, (got, want) in enumerate(zip(actual, map(np.asarray, expected), strict=True)):
        name = f"result {index}"
        assert (got.shape, got.dtype) == (want.shape, to_file_type(want).dtype), name
        if got.dtype == BFLOAT16:
            got, want = got.view(want.dtype).astype(np.float32), want.astype(np.float32)
        if want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


class Piece:
    """A function, the way to export it, and a list of inputs for each call. The first list is the one to export for."""

    def __init__(self, function, *calls, way=lowered, tolerance=2e-5, x64=False):
        self.function, self.calls, self.way, self.tolerance, self.x64 = function, calls, way, tolerance, x64

    @functools.cached_property
    def text(self):
        with jax.enable_x64(self.x64):
            return self.way(self.function, self.calls[0])

    @functools.cached_property
    def expected(self):
        with jax.enable_x64(self.x64):
            return [jax.tree.leaves(jax.jit(self.function)(*inputs)) for inputs in self.calls]

    def check(self, run, target):
        for inputs, expected in zip(self.calls, self.expected, strict=True):
            assert_like_jax(run(self.text, target, *map(to_file_type, inputs)), expected, self.tolerance)


def piece(*calls, **options):
    """Makes a function a Piece."""
    return lambda function: Piece(function, *calls, **options)
