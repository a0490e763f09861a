"""The chlo dialect on each device, against NumPy, mpmath and Python's own integers."""

import functools
import itertools
import math
import operator

import mpmath as mp
import numpy as np
import pytest
from running import BFLOAT16, from_bfloat16, on_targets, to_bfloat16

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
RELATIONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "ge", "gt", "le", "lt")}
DTYPES = {
    **{f"{prefix}i{bits}": np.dtype(f"{prefix}int{bits}") for prefix in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"complex<f{bits}>": np.dtype(f"complex{2 * bits}") for bits in (32, 64)},
    "bf16": BFLOAT16,
    "i1": np.dtype("bool"),
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def store(name, values):
    if name == "bf16":
        return np.where(np.isnan(values), np.uint16(0x7FC0), to_bfloat16(values).view(np.uint16)).view(BFLOAT16)
    return np.asarray(values).astype(DTYPES[name])


def load(array):
    """In the widest type of its kind."""
    array = from_bfloat16(array) if array.dtype == BFLOAT16 else array
    return array.astype({"f": float, "c": complex}.get(array.dtype.kind, array.dtype))


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{NAMES[array.dtype]}>"


def assert_near(got, wanted, dtype, ulps, floor, label):
    """An error counts in epsilons of the wanted value, or of `floor` if that is greater. Infinities and NaNs must be
    just that. Subnormal numbers may be flushed, but for those of f16."""
    limits = np.finfo(np.float32 if dtype == BFLOAT16 else dtype)
    epsilon = 2**-7 if dtype == BFLOAT16 else float(limits.eps)
    distance, least = np.abs(got - wanted), float(limits.smallest_subnormal if dtype == np.float16 else limits.tiny)
    same = (got == wanted) | (np.isnan(got) & np.isnan(wanted)) | (distance <= least)
    error = np.where(same, 0, np.nan_to_num(distance / (epsilon * np.fmax(np.abs(wanted), floor)), nan=INF, posinf=INF))
    at = np.argmax(error / ulps)
    assert np.all(error <= ulps), f"{label(at)} is {got[at]!r}, not {wanted[at]!r}: {error[at]:.1f} units off"


class Ops:
    """Many ops as one module, each with one result."""

    def __init__(self):
        self.arrays, self.lines, self.checks = [], [], []

    def name_of(self, array):
        if not any(array is known for known in self.arrays):
            self.arrays.append(array)
        return next(f"%a{at}" for at, known in enumerate(self.arrays) if array is known)

    def add(self, op, operands, wanted, attributes="", ulps=None, floor=0):
        """Without `ulps` the result must have the bits of `wanted`, or be a NaN where that is one."""
        names, types = ", ".join(map(self.name_of, operands)), ", ".join(map(type_of, operands))
        self.lines.append(
            f'%r{len(self.lines)} = "chlo.{op}"({names}) {{{attributes}}} : ({types}) -> {type_of(wanted)}'
        )
        self.checks.append((f"{op} {attributes}", operands, wanted, ulps, floor))

    def add_comparisons(self, left, right, keys, attributes=""):
        for name, relation in RELATIONS.items():
            direction = f"comparison_direction = #chlo<comparison_direction {name}>{attributes}"
            self.add("broadcast_compare", [left, right], np.asarray(relation(*keys), bool), direction)

    def check(self, run, target):
        arguments = ", ".join(f"%a{at}: {type_of(array)}" for at, array in enumerate(self.arrays))
        types = ", ".join(type_of(wanted) for _, _, wanted, *_ in self.checks)
        results = ", ".join(f"%r{at}" for at in range(len(self.lines)))
        module = "\n".join(
            [f"func.func @main({arguments}) -> ({types}) {{", *self.lines, f"return {results} : {types}}}"]
        )
        for got, check in zip(run(module, target, *self.arrays), self.checks, strict=True):
            self.compare(got, *check)

    @staticmethod
    def compare(got, op, operands, wanted, ulps, floor):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), op

        def label(at):
            return f"{op} of {[np.broadcast_to(load(each), wanted.shape).flat[at].item() for each in operands]}"

        for part in (np.real, np.imag) if wanted.dtype.kind == "c" else (np.real,):
            left, right = part(load(got)).ravel(), part(load(wanted)).ravel()
            if ulps is not None:
                assert_near(left, right, wanted.dtype, ulps, floor, label)
                wrong = (right == 0) & (left == 0) & (np.signbit(left) != np.signbit(right)) & (floor == 0)
            else:
                wrong = ((left != right) | (np.signbit(left) != np.signbit(right))) & ~(
                    np.isnan(left) & np.isnan(right)
                )
            at = np.argmax(wrong)
            assert not wrong.any(), f"{label(at)} is {left[at]!r}, not {right[at]!r}"


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def divide(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def add_integer_ops(ops, name):
    limits = np.iinfo(DTYPES[name])
    bits, size = limits.bits, 2**limits.bits

    def wrap(numbers):
        return np.array([number % size for number in numbers], f"uint{bits}").view(DTYPES[name])

    x, y = all_pairs(wrap([0, 1, -1, 2, -2, 3, 7, -7, 100, bits - 1, bits, bits + 1, size // 2, size // 2 - 1]))
    for op, function in {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": divide,
        "remainder": lambda a, b: a - b * divide(a, b),
        "maximum": max,
        "minimum": min,
        "power": lambda a, b: pow(a, b, size) if b >= 0 else a ** (b % 2) * (abs(a) == 1),
        "and": operator.and_,
        "or": operator.or_,
        "xor": operator.xor,
        "shift_left": lambda a, b: a << min(b % size, bits),
        "shift_right_logical": lambda a, b: a % size >> b % size,
        "shift_right_arithmetic": lambda a, b: (a + size // 2) % size - size // 2 >> b % size,
    }.items():
        ops.add(f"broadcast_{op}", [x, y], wrap(map(function, x.tolist(), y.tolist())))
    ops.add("square", [x], x * x)
    ops.add_comparisons(x, y, (x, y))


@pytest.mark.parametrize("names", [("i8", "ui16", "i32"), ("ui8", "ui32"), ("i64", "ui64")], ids="-".join)
def test_integers_are_defined_for_every_operand(run, target, names):
    ops = Ops()
    for name in names:
        add_integer_ops(ops, name)
    ops.check(run, target)


def test_booleans(run, target):
    ops, (x, y) = Ops(), all_pairs([False, True])
    for op, wanted in {"add": x | y, "multiply": x & y, "maximum": x | y, "minimum": x & y, "xor": x ^ y}.items():
        ops.add(f"broadcast_{op}", [x, y], wanted)
    ops.add_comparisons(x, y, (x, y), ", compare_type = #chlo<comparison_type SIGNED>")
    ops.check(run, target)


def order_key(array):
    bits = array.view(f"i{array.itemsize}").astype(np.int64)
    return np.where(bits < 0, ~(bits & 2 ** (8 * array.itemsize - 1) - 1), bits)


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_float_arithmetic_and_order(run, target, name):
    ops, numbers = Ops(), store(name, np.array([0, 1, 0.3, 2.5, 7, 1000, INF, NAN]))
    unsigned = np.dtype(f"u{numbers.itemsize}")
    negated = (numbers.view(unsigned) ^ unsigned.type(1 << 8 * numbers.itemsize - 1)).view(numbers.dtype)
    x, y = all_pairs(np.concatenate([numbers, negated]))
    a, b = load(x), load(y)
    zeros = (a == 0) & (b == 0)
    for op, wanted in {
        "add": a + b,
        "subtract": a - b,
        "multiply": a * b,
        "remainder": np.fmod(a, b),
        "maximum": np.where(zeros, a + b, np.maximum(a, b)),
        "minimum": np.where(zeros, -(-a - b), np.minimum(a, b)),
    }.items():
        ops.add(f"broadcast_{op}", [x, y], store(name, wanted))
    for op, wanted in {"divide": a / b, "power": a**b, "atan2": np.arctan2(a, b)}.items():
        ops.add(f"broadcast_{op}", [x, y], store(name, wanted), ulps=4)
    for op, wanted in {"is_inf": np.isinf(a), "is_pos_inf": a == INF, "is_neg_inf": a == -INF}.items():
        ops.add(op, [x], wanted)
    ops.add("conj", [x], x)
    ops.add_comparisons(x, y, (a, b))
    ops.add_comparisons(x, y, (order_key(x), order_key(y)), ", compare_type = #chlo<comparison_type TOTALORDER>")

    step = np.where((b > a) == (a > 0), 1, -1)
    bits = np.where(a == 0, y.view(unsigned) & negated[:1].view(unsigned) | 1, x.view(unsigned) + step.astype(unsigned))
    bits = np.where(np.isnan(a), x.view(unsigned), np.where((a == b) | np.isnan(b), y.view(unsigned), bits))
    assert name == "bf16" or np.array_equal(bits.view(x.dtype), np.nextafter(x, y), equal_nan=True)
    ops.add("next_after", [x, y], bits.view(x.dtype))
    ops.check(run, target)


def exactly(function, *arrays):
    """NaN where mpmath has no real answer."""

    def compute(*numbers):
        result = function(*map(mp.mpf, numbers))
        return NAN if mp.im(result) else float(result)

    with mp.workprec(120):
        return np.vectorize(compute, [float])(*map(load, arrays))


def spread(rng, low, high, count=60):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def zeta(s, q):
    """mpmath's error is absolute, so the precision must reach down to the result."""
    with mp.workprec(120 + int(s * mp.log(2 + abs(q), 2))):
        count = max(0, int(mp.ceil(-q)))
        return mp.fsum((q + k) ** -s for k in range(count)) + mp.zeta(s, q + count)


def polygamma(order, x):
    return (-1) ** (order + 1) * mp.factorial(order) * zeta(order + 1, x) if order else mp.digamma(x)


# The operands and then the result, where the value is a limit or a convention.
EDGES = {
    "erf_inv": [(0, 0), (-0.0, -0.0), (1, INF), (-1, -INF), (1.5, NAN), (INF, NAN), (NAN, NAN)],
    "bessel_i1e": [(0, 0), (-0.0, -0.0), (INF, 0), (-INF, -0.0), (NAN, NAN)],
    "lgamma": [(1, 0), (2, 0), *((x, INF) for x in (0, -0.0, -1, -8, -1e30, INF, -INF)), (NAN, NAN)],
    "digamma": [(INF, INF), *((x, NAN) for x in (0, -0.0, -1, -8, -INF, NAN))],
    "zeta": [
        *((s, q, INF) for s, q in [(1, 2), (1, -1), (2, 0), (2, -1), (4, -20), (INF, 0.5)]),
        *((s, q, NAN) for s, q in [(0.5, 2), (3, -1), (2.5, -1.5), (2.5, 0), (NAN, 2), (2, NAN)]),
        *[(2, INF, 0), (INF, 2, 0), (INF, 1, 1), (1000, 1, 1)],
    ],
    "polygamma": [(1, 0, INF), (1, -1, INF), (1, INF, 0), (2, -1, NAN), (0, 0, NAN), (0.5, 1, NAN), (-1, 1, NAN)],
}


@functools.cache
def make_special_functions(name):
    ops, rng = Ops(), np.random.default_rng(0)
    bits = {"f16": 11, "bf16": 8, "f32": 24, "f64": 53}[name]
    most = {"f16": 6e4, "f64": 1e300}.get(name, 1e36)

    def add(op, function, ulps, *operands, floor=0):
        arrays = [store(name, each) for each in operands]
        if op in ("lgamma", "digamma", "zeta", "polygamma"):
            last = load(arrays[-1])
            arrays = [each[(last > 0) | (last != np.round(last))] for each in arrays]
        limit = ulps(*map(load, arrays)) if callable(ulps) else ulps
        floor = floor(*map(load, arrays)) if callable(floor) else floor
        wanted = exactly(function, *arrays)
        edges = np.array(EDGES.get(op, []), float).reshape(-1, len(arrays) + 1).T
        *arrays, wanted = (
            store(name, np.concatenate([each, edge]))
            for each, edge in zip([*map(load, arrays), wanted], edges, strict=True)
        )
        limit, floor = (
            np.pad(np.broadcast_to(each, len(wanted) - edges.shape[1]), (0, edges.shape[1]), constant_values=rest)
            for each, rest in ((limit, 1), (floor, 0))
        )
        ops.add(op, arrays, wanted, ulps=limit if bits > 16 else 1, floor=floor)

    wide = np.concatenate([rng.uniform(0, 10, 200), spread(rng, 1e-4, 100), spread(rng, 1 / most, most)])
    near_one = 1 - spread(rng, 2.0**-bits, 0.5, 100)
    add("erf_inv", mp.erfinv, 4, np.concatenate([rng.uniform(-0.99, 0.99, 100), near_one, -spread(rng, 1 / most, 0.5)]))
    add("bessel_i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), 6, wide * rng.choice([-1, 1], len(wide)))
    gamma = np.concatenate([wide, near_one, 3 - near_one, -rng.uniform(0, 30, 100), -near_one, -spread(rng, 1e-4, 1e4)])
    add("lgamma", lambda x: mp.re(mp.loggamma(x)), 6, gamma, floor=lambda x: np.where(x < -0.5, 4, 0))
    add("digamma", mp.digamma, 6, np.append(gamma, 1.4616321449683623), floor=lambda x: np.where(x < 0, 4, 0))

    # Around a pole of odd order the terms on both sides cancel.
    q = np.concatenate([spread(rng, 0.1, 1000, 80), -rng.uniform(0, 20, 40)])
    s = np.concatenate([1.02 + spread(rng, 0.01, 30, 80), rng.integers(2, 9, 40)])
    add("zeta", zeta, lambda s, q: 4 + s, s, q, floor=lambda s, q: np.where(q < 0, 2**s, 0))
    order = np.concatenate([rng.integers(0, 8, 70), rng.integers(8, 50, 10), rng.integers(0, 6, 40)])
    peak = np.vectorize(lambda n, x: (x < 0) * math.factorial(int(n)) * 2 ** (n + 2))
    add("polygamma", polygamma, lambda n, x: 6 * (n + 1), order, q, floor=peak)

    small = rng.uniform(-1, 1, 40)
    for op in ("acos", "asin", "atan", "atanh", "asinh", "cosh", "sinh", "tan", "erf", "erfc"):
        add(op, getattr(mp, op), 4, small)
    add("acosh", mp.acosh, 4, 2 + small)
    return ops


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_special_functions(run, target, name):
    make_special_functions(name).check(run, target)


def join(real, imaginary):
    return np.stack(np.broadcast_arrays(real, imaginary), -1).astype(float).view(complex)[..., 0]


@pytest.mark.parametrize("bits", [32, 64])
def test_complex_functions_in_each_part(run, target, bits):
    """On and beside the branch cuts too. NumPy's long doubles have the range that the references need."""
    name, ops, rng = f"complex<f{bits}>", Ops(), np.random.default_rng(0)
    tiny, huge, edge = (1e-30, 3e38, 89.5) if bits == 32 else (1e-200, 1e308, 710.6)
    sizes = np.array(
        [0, tiny, 1e-4, 0.5, 1 - 2**-20, 1, 1 + 2**-20, np.pi / 2, 3, 12, 25, edge, 1e9, 2e12, 1e17, 1e18, huge]
    )
    finite = np.append(join(*all_pairs(np.append(sizes, -sizes))), join(*rng.normal(0, 2, (2, 200))))
    infinite = [complex(*pair) for pair in itertools.product([INF, -INF], [0, -0.0, 1, -4])]
    z = store(name, np.concatenate([finite, infinite, [complex(NAN, 1), complex(1, NAN), complex(INF, INF)]]))
    for op in ("sinh", "cosh", "asin", "acos", "asinh", "acosh", "atan", "atanh", "tan"):
        wanted = getattr(np, op.replace("a", "arc", 1) if op[0] == "a" else op)(z.astype(np.clongdouble))
        ops.add(op, [z], store(name, wanted), ulps=8)
    ops.check(run, target)


@pytest.mark.parametrize("bits", [32, 64])
def test_complex_arithmetic_and_order(run, target, bits):
    name, ops = f"complex<f{bits}>", Ops()
    x, y = all_pairs(store(name, [1 + 2j, 1 - 2j, -0.5 + 0.25j, 3 + 0.5j, 0.75j, 2]))
    a, b = load(x), load(y)
    for op, wanted in {
        "add": a + b,
        "subtract": a - b,
        "multiply": a * b,
        "divide": a / b,
        "power": a**b,
        "maximum": np.maximum(a, b),
        "minimum": np.minimum(a, b),
    }.items():
        ops.add(f"broadcast_{op}", [x, y], store(name, wanted), ulps=8, floor=np.abs(wanted))
    other = store(name, b + 2.5)
    angle = -1j * np.log((load(other) + 1j * a) / np.sqrt(a * a + load(other) ** 2))
    ops.add("broadcast_atan2", [x, other], store(name, angle), ulps=8, floor=1)
    ops.add("square", [x], store(name, a * a), ulps=2, floor=np.abs(a * a))
    ops.add("conj", [x], np.conj(x))
    ops.add_comparisons(x, y, (a, b))
    real, imaginary = store(f"f{bits}", [[1], [INF]]), store(f"f{bits}", [-0.0, NAN, 3])
    ops.add("broadcast_complex", [real, imaginary], store(name, join(real, imaginary)))
    ops.check(run, target)


@on_targets("cpu", "cuda", "rocm")
@pytest.mark.parametrize(("small", "least", "zero"), [("f8E5M2", 2**-16, -0.0), ("f8E4M3FNUZ", 2**-10, 0.0)])
def test_neighbours_and_order_of_small_floats(run, target, small, least, zero):
    wide, narrow = "tensor<4xf32>", f"tensor<4x{small}>"
    module = f"""
    func.func @main(%a: {wide}, %b: {wide}) -> ({wide}, tensor<4xi1>) {{
      %x = arith.truncf %a : {wide} to {narrow}
      %y = arith.truncf %b : {wide} to {narrow}
      %next = chlo.next_after %x, %y : {narrow}, {narrow} -> {narrow}
      %less = chlo.broadcast_compare %next, %x
          {{comparison_direction = #chlo<comparison_direction LT>, compare_type = #chlo<comparison_type TOTALORDER>}}
          : ({narrow}, {narrow}) -> tensor<4xi1>
      %r = arith.extf %next : {narrow} to {wide}
      return %r, %less : {wide}, tensor<4xi1>
    }}"""
    got, less = run(module, target, np.float32([-least, 0, 0, least]), np.float32([1, -1, 1, 1]))
    assert got.tobytes() == np.float32([zero, -least, least, 2 * least]).tobytes()
    assert less.tolist() == [False, True, False, False]


def test_broadcast_dimensions_and_constants(run, target):
    module = """
    func.func @main(%a: tensor<?x?x?xui32>, %b: tensor<?x?xui32>, %p: tensor<?x1xi1>) -> tensor<?x?x?xui32> {
      %most = chlo.constant dense<4000000000> : tensor<ui32>
      %three = "chlo.constant_like"(%b) <{value = 3 : ui32}> : (tensor<?x?xui32>) -> tensor<?x?xui32>
      %c = chlo.broadcast_add %b, %three : (tensor<?x?xui32>, tensor<?x?xui32>) -> tensor<?x?xui32>
      %q = chlo.broadcast_divide %a, %c {broadcast_dimensions = array<i64: 0, 2>}
          : (tensor<?x?x?xui32>, tensor<?x?xui32>) -> tensor<?x?x?xui32>
      %r = chlo.broadcast_select %p, %q, %most
          : (tensor<?x1xi1>, tensor<?x?x?xui32>, tensor<ui32>) -> tensor<?x?x?xui32>
      return %r : tensor<?x?x?xui32>
    }"""
    rng, p = np.random.default_rng(0), np.array([[True], [False], [True]])
    for left, right in [((2, 3, 5), (2, 5)), ((1, 3, 5), (4, 1)), ((2, 1, 1), (1, 7)), ((0, 3, 5), (1, 5))]:
        a, b = rng.integers(0, 2**32, left, np.uint32), rng.integers(0, 9, right, np.uint32)
        (got,) = run(module, target, a, b, p)
        np.testing.assert_array_equal(got, np.where(p, a // (b[:, None] + 3), np.uint32(4000000000)), strict=True)
    error = run.error(module, target, np.ones((2, 3, 5), np.uint32), np.ones((3, 5), np.uint32), p)
    assert "line 6: the shapes [2, 3, 5] and [3, 1, 5] cannot be broadcast together" in error


def test_unranked(run, target):
    module = """
    func.func @main(%a: tensor<*xf32>, %b: tensor<*xf32>) -> tensor<*xf32> {
      %half = "chlo.constant_like"(%a) <{value = 0.5 : f32}> : (tensor<*xf32>) -> tensor<*xf32>
      %square = chlo.square %a : tensor<*xf32> -> tensor<*xf32>
      %less = chlo.broadcast_compare %square, %b {comparison_direction = #chlo<comparison_direction LT>}
          : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xi1>
      %r = chlo.broadcast_select %less, %half, %b : (tensor<*xi1>, tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
      return %r : tensor<*xf32>
    }"""
    rng = np.random.default_rng(0)
    for left, right in [((), ()), ((7,), ()), ((3, 1), (5,)), ((2, 1, 4, 1), (3, 1, 5)), ((0, 2), (1,))]:
        a, b = rng.random(left, np.float32), rng.random(right, np.float32)
        (got,) = run(module, target, a, b)
        np.testing.assert_array_equal(got, np.where(a * a < b, np.float32(0.5), b), strict=True)
