"""Single TOSA ops at the edges where upstream's conversions need help."""

import numpy as np
import pytest
from compiling import refusal
from numpy.lib.stride_tricks import sliding_window_view
from tensors import assert_same, numbers, tensor


class Ops:
    """A function whose results are those of independent ops. With `dynamic`, no argument or result states a size."""

    def __init__(self, dynamic=False):
        self.dynamic, self.lines, self.inputs, self.expected = dynamic, [], [], []

    def type(self, array):
        return tensor([None] * array.ndim if self.dynamic else array.shape, array.dtype)

    def operand(self, value):
        """An array becomes an argument, a NumPy scalar a constant, and a tuple a shape."""
        if isinstance(value, np.ndarray):
            self.inputs.append(value)
            return f"%a{len(self.inputs) - 1}", self.type(value)
        name = f"%c{len(self.lines)}"
        if isinstance(value, tuple):
            type_ = f"!tosa.shape<{len(value)}>"
            op = f"tosa.const_shape {{values = dense<{list(value)}> : tensor<{len(value)}xindex>}}"
        else:
            type_ = tensor([1], value.dtype)
            op = f'"tosa.const"() <{{values = dense<{value}> : {type_}}}>'
        self.lines.append(f"{name} = {op} : () -> {type_}")
        return name, type_

    def add(self, op, operands, expected, attributes=""):
        names, types = map(", ".join, zip(*map(self.operand, operands), strict=True))
        self.lines.append(
            f"%r{len(self.expected)} = tosa.{op} {names} {{{attributes}}} : ({types}) -> {self.type(expected)}"
        )
        self.expected.append(expected)

    def write(self):
        arguments = ", ".join(f"%a{index}: {self.type(array)}" for index, array in enumerate(self.inputs))
        types = ", ".join(map(self.type, self.expected))
        end = f"return {', '.join(f'%r{index}' for index in range(len(self.expected)))} : {types}"
        return "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *self.lines, end, "}"])

    def check(self, run, target):
        assert_same(run(self.write(), target, *self.inputs), self.expected)


BYTES = np.uint8([0, 1, 127, 128, 200, 255])


def test_casts_heed_unsigned_types(run, target):
    ops = Ops()
    for dtype in ("int16", "uint32", "float16", "bool"):
        ops.add("cast", [BYTES], BYTES.astype(dtype))
    for dtype in ("float16", "float32"):
        ops.add("cast", [np.array([-3, 2.5, 130, 255.5, np.inf], dtype)], np.uint8([0, 2, 130, 255, 255]))
    ops.add("cast", [np.float32([3e9, 5e9])], np.uint32([3e9, 2**32 - 1]))
    ops.check(run, target)


@pytest.mark.parametrize(("op", "attributes"), [("abs", ""), ("reduce_max", "axis = 0 : i32")])
def test_signed_arithmetic_refuses_unsigned_types(server, op, attributes):
    ops = Ops(dynamic=True)
    ops.add(op, [BYTES], BYTES, attributes)
    assert f"k.mlir:2:7: error: 'tosa.{op}' computes with signed numbers" in refusal(server, ops.write(), "-t", "sm_90")


@pytest.mark.parametrize("dynamic", [False, True])
def test_searches_find_infinities_and_nans(run, target, dynamic):
    inf, nan, lowest = np.inf, np.nan, np.finfo(np.float32).min
    x = np.float32([[-inf] * 3, [inf] * 3, [1, nan, 2], [nan] * 3, [-inf, lowest, -inf], [nan, -inf, nan]])
    windows = sliding_window_view(np.pad(x, [(1, 0), (0, 1)], "edge"), (2, 2))[:, ::2]
    ops = Ops(dynamic)
    for mode, most, least, first in [
        ("PROPAGATE", np.maximum, np.minimum, [0, 0, 1, 0, 1, 0]),
        ("IGNORE", np.fmax, np.fmin, [0, 0, 2, 0, 1, 1]),
    ]:
        along = f"axis = 1 : i32, nan_mode = {mode}"
        ops.add("reduce_max", [x], most.reduce(x, 1, keepdims=True), along)
        ops.add("reduce_min", [x], least.reduce(x, 1, keepdims=True), along)
        ops.add("argmax", [x], np.int32(first), along)
        pool = f"kernel = array<i64: 2, 2>, pad = array<i64: 1, 0, 0, 1>, stride = array<i64: 1, 2>, nan_mode = {mode}"
        ops.add("max_pool2d", [x[None, :, :, None]], most.reduce(windows, (2, 3))[None, :, :, None], pool)
    ops.check(run, target)


def test_tile_and_scatter_take_dynamic_sizes(run, target):
    x, at, rows = numbers(2, 5, 3), np.int32([[4, 0], [1, 2]]), numbers(2, 2, 3)
    scattered = x.copy()
    scattered[np.arange(2)[:, None], at] = rows
    ops = Ops(dynamic=True)
    ops.add("tile", [x, (2, 1, 3)], np.tile(x, (2, 1, 3)))
    ops.add("scatter", [x, at, rows], scattered)
    ops.check(run, target)


def test_transposed_convolution_with_strides(run, target):
    x, w, bias, zero = numbers(2, 4, 5, 3), numbers(4, 3, 2, 3), numbers(4), np.float32(0)
    y = np.zeros((2, 9, 14, 4), np.float32) + bias
    for i, j in np.ndindex(3, 2):
        y[:, i : i + 7 : 2, j : j + 13 : 3] += x @ w[:, i, j].T
    ops = Ops()
    attributes = "out_pad = array<i64: -1, -1, 0, 0>, stride = array<i64: 2, 3>, acc_type = f32"
    ops.add("transpose_conv2d", [x, w, bias, zero, zero], y[:, 1:-1], attributes)
    ops.check(run, target)
