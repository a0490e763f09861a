"""Integers and narrow floats on Vulkan, with the device's own types and with emulated ones."""

import itertools

import numpy as np
import pytest
from running import BFLOAT16, from_bfloat16, to_bfloat16
from vulkan_device import DTYPES, EMULATED, Device, assert_same, in_environments, launch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def device(run):
    return Device(run)


def divide(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def list_integer_ops(bits):
    """Each op's result from the signed operands a and b and the unsigned u and v. None is undefined."""

    def dividing(compute):
        return lambda a, b, u, v: None if b == 0 or (b == -1 and a == -(2 ** (bits - 1))) else compute(a, b, u, v)

    def shifting(compute):
        return lambda a, b, u, v: compute(a, u, v) if v < bits else None

    return {
        "%r = arith.addi %x, %y": lambda a, b, u, v: a + b,
        "%r = arith.subi %x, %y": lambda a, b, u, v: a - b,
        "%r = arith.muli %x, %y": lambda a, b, u, v: a * b,
        "%r = arith.xori %x, %y": lambda a, b, u, v: a ^ b,
        "%r = arith.divsi %x, %y": dividing(lambda a, b, u, v: divide(a, b)),
        "%r = arith.remsi %x, %y": dividing(lambda a, b, u, v: a - b * divide(a, b)),
        "%r = arith.floordivsi %x, %y": dividing(lambda a, b, u, v: a // b),
        "%r = arith.divui %x, %y": dividing(lambda a, b, u, v: u // v),
        "%r = arith.remui %x, %y": dividing(lambda a, b, u, v: u % v),
        "%r = arith.shli %x, %y": shifting(lambda a, u, v: a << v),
        "%r = arith.shrsi %x, %y": shifting(lambda a, u, v: a >> v),
        "%r = arith.shrui %x, %y": shifting(lambda a, u, v: u >> v),
        "%r = arith.maxsi %x, %y": lambda a, b, u, v: max(a, b),
        "%r = arith.minui %x, %y": lambda a, b, u, v: min(u, v),
        "%l, %r = arith.mului_extended %x, %y": lambda a, b, u, v: u * v >> bits,
        "%l, %r = arith.mulsi_extended %x, %y": lambda a, b, u, v: a * b >> bits,
        "%l, %t = arith.addui_extended %x, %y : T, i1  %r = arith.select %t, %x, %l": (
            lambda a, b, u, v: a if u + v >> bits else a + b
        ),
        "%t = arith.cmpi slt, %x, %y : T  %r = arith.select %t, %y, %x": lambda a, b, u, v: max(a, b),
        "%t = arith.cmpi uge, %x, %y : T  %r = arith.select %t, %y, %x": lambda a, b, u, v: min(u, v),
        "%r = math.absi %x": lambda a, b, u, v: abs(a),
        "%r = math.ctpop %x": lambda a, b, u, v: u.bit_count(),
        "%r = math.ctlz %x": lambda a, b, u, v: bits - u.bit_length(),
        "%r = math.cttz %x": lambda a, b, u, v: (u & -u).bit_length() - 1 if u else bits,
        "%r = math.ipowi %x, %y": lambda a, b, u, v: pow(a, b, 2**bits) if b >= 0 else None,
    }


@pytest.mark.parametrize(
    ("element", "bits", "environment"),
    [
        *[(f"i{bits}", bits, EMULATED) for bits in (1, 8, 16, 24, 32)],
        *[(f"i{bits}", bits, None) for bits in (48, 64)],
        ("index", 32, EMULATED),
        ("index", 64, None),
    ],
)
def test_integers_of_any_width(device, element, bits, environment):
    carrier, top = ("i64" if bits > 32 else "i32"), 2 ** (bits - 1)
    numbers = [0, 1, 2, 3, 7, -1, -2, -5, top - 1, -top, 0x5A3C96E1F00F1234, -0x123456789ABCDEF]
    pairs = list(itertools.product({(number + top) % 2**bits - top for number in numbers}, repeat=2))
    down, up = ("index_cast", "index_cast") if element == "index" else ("trunci", "extsi")
    if element == carrier:
        down = up = "bitcast"
    ops = list_integer_ops(bits)
    lines = [f"%{new} = arith.{down} %{old} : {carrier} to T" for new, old in ("xa", "yb")]
    for k, op in enumerate(ops):
        lines.append(op.replace("%r", f"%n{k}").replace("%l", f"%l{k}").replace("%t", f"%t{k}") + " : T")
        lines.append(f"%r{k} = arith.{up} %n{k} : T to {carrier}")
    body, results = "\n".join(lines).replace("T", element), {f"r{k}": carrier for k in range(len(ops))}
    got = device.map([carrier] * 2, results, body, *np.array(pairs, DTYPES[carrier]).T, environment=environment)
    for (op, compute), values in zip(ops.items(), got.values(), strict=True):
        for (a, b), value in zip(pairs, values.tolist(), strict=True):
            wanted = compute(a, b, a % 2**bits, b % 2**bits)
            assert wanted is None or value == (wanted + top) % 2**bits - top, (op, a, b)


@pytest.mark.parametrize("cast", ["extsi", "extui"])
def test_an_extended_integer_compares_with_constants(device, cast):
    a = np.int32([0, 3, 4, 5, -1, -(2**31), 2**31 - 1])
    wide = (a if cast == "extsi" else a.view(np.uint32)).astype(np.int64)
    orders = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    lines, wanted = [f"%x = arith.{cast} %a : i32 to i64"], {}
    for k, (sign, order, number) in enumerate(itertools.product("su", orders, [4, -1, 2**31])):
        lines.append(f"%k{k} = arith.constant {number} : i64  %r{k} = arith.cmpi {sign}{order}, %x, %k{k} : i64")
        dtype = np.int64 if sign == "s" else np.uint64
        wanted[f"r{k}"] = orders[order](wide.astype(dtype), np.int64(number).astype(dtype))
    for name, values in device.map(["i32"], dict.fromkeys(wanted, "i1"), "\n".join(lines), a).items():
        assert_same(values, wanted[name], name)


def test_index_dialect(device):
    a, b = np.int32([7, -7, 9, -1]), np.int32([2, 2, -4, 3])
    body = """%x = index.casts %a : i32 to index  %y = index.casts %b : i32 to index  %k = index.constant 5
      %q = index.ceildivs %x, %y  %m = index.maxs %q, %x  %s = index.mul %m, %k  %w = index.sizeof
      %t = index.add %s, %w
      %r = index.casts %t : index to i32  %less = index.cmp slt(%x, %y)"""
    got = device.map(["i32"] * 2, {"r": "i32", "less": "i1"}, body, a, b, environment=EMULATED)
    assert_same(got["r"], np.maximum(-(-a // b), a) * 5 + 32)
    assert_same(got["less"], a < b)


@in_environments("native", "emulated")
def test_every_narrow_float_extends_and_rounds(device, environment):
    bits = np.arange(2**16, dtype=np.uint16)
    halves, brains = bits.view(np.float16), bits.view(BFLOAT16)
    # Around the midpoints between neighbours, in both types.
    midpoints = (halves.astype(np.float64) + np.roll(halves, -1)).astype(np.float32) / 2
    singles = np.where(bits % 2, midpoints.view(np.uint32), bits.astype(np.uint32) << 16 | 0x8000)
    singles = (singles + np.random.default_rng(0).integers(-1, 2, 2**16)).astype(np.uint32).view(np.float32)
    singles[:4] = 65519.996, 65520, 2.0**-25, np.nan
    body = """%wide = arith.extf %a : f16 to f32  %long = arith.extf %b : bf16 to f32
      %half = arith.truncf %c : f32 to f16  %brain = arith.truncf %c : f32 to bf16
      %square = arith.mulf %a, %a : f16  %less = arith.subf %square, %a : f16
      %twice = arith.mulf %b, %b : bf16  %more = arith.addf %twice, %b : bf16"""
    results = {"wide": "f32", "long": "f32", "half": "f16", "less": "f16", "brain": "bf16", "more": "bf16"}
    got = device.map(["f16", "bf16", "f32"], results, body, halves, brains, singles, environment=environment)

    def to_brain(values):
        return np.where(np.isnan(values), np.nan, from_bfloat16(to_bfloat16(values)))

    long = from_bfloat16(brains)
    wanted = {"wide": halves.astype(np.float32), "long": long, "half": singles.astype(np.float16)}
    wanted |= {
        "less": halves * halves - halves,
        "brain": to_brain(singles),
        "more": to_brain(to_brain(long * long) + long),
    }
    for name, values in wanted.items():
        assert_same(got[name], values, name)


def test_conversions_to_narrow_floats_round_once(device):
    doubles = np.array([1 + 2**-11 + 2**-40, 1 + 2**-11, 1 + 2**-8 + 2**-40, -1e300, 1 + 3 * 2**-8 - 2**-40])
    longs = np.array([2**40 + 2**32 + 1, -(2**40 + 2**32 + 1), 2**40 + 2**32, -(2**63), 259])
    body = """%half = arith.truncf %a : f64 to f16  %brain = arith.truncf %a : f64 to bf16
      %signed = arith.sitofp %b : i64 to bf16  %unsigned = arith.uitofp %b : i64 to bf16"""
    results = {"half": "f16", "brain": "bf16", "signed": "bf16", "unsigned": "bf16"}
    got = device.map(["f64", "i64"], results, body, doubles, longs)
    assert_same(got["half"], doubles.astype(np.float16))
    assert_same(got["brain"], [1, 1, 1 + 2**-7, -np.inf, 1 + 2**-7])
    assert_same(got["signed"], [2**40 + 2**33, -(2**40 + 2**33), 2**40, -(2**63), 260])
    assert_same(got["unsigned"], [2**40 + 2**33, 2.0**64, 2**40, 2.0**63, 260])


@in_environments("native", "emulated")
def test_conversions_between_narrow_types(device, environment):
    a, b = np.int8([-128, -1, 0, 5, 127]), np.float16([-100.9, -0.5, 0, 1.5, 127.5])
    body = """%signed = arith.sitofp %a : i8 to f16  %unsigned = arith.uitofp %a : i8 to f16
      %whole = arith.fptosi %b : f16 to i8  %long = arith.extsi %a : i8 to i16  %bits = arith.bitcast %b : f16 to i16
      %odd = arith.trunci %a : i8 to i1  %minus = arith.sitofp %odd : i1 to f16
      %small = arith.truncf %b : f16 to f8E5M2  %coarse = arith.extf %small : f8E5M2 to f16"""
    wanted = {
        "signed": a.astype(np.float16),
        "unsigned": a.view(np.uint8).astype(np.float16),
        "whole": b.astype(np.int8),
    }
    wanted |= {"long": a.astype(np.int16), "bits": b.view(np.int16), "minus": (-(a & 1)).astype(np.float16)}
    wanted |= {"coarse": np.float16([-96, -0.5, 0, 1.5, 128])}
    results = {name: f"{values.dtype.kind}{8 * values.itemsize}" for name, values in wanted.items()}
    for name, values in device.map(["i8", "f16"], results, body, a, b, environment=environment).items():
        assert_same(values, wanted[name], name)


@in_environments("native", "minimal")
def test_scalar_arguments(device, environment):
    module = launch(
        "%t: i1, %b: i8, %h: f16, %n: index, %z: complex<f32>, %out: memref<5xf32>",
        """%0 = arith.uitofp %t : i1 to f32  %1 = arith.sitofp %b : i8 to f32  %2 = arith.extf %h : f16 to f32
        %w = arith.index_cast %n : index to i32  %3 = arith.sitofp %w : i32 to f32  %4 = complex.im %z : complex<f32>
        %all = vector.from_elements %0, %1, %2, %3, %4 : vector<5xf32>
        vector.store %all, %out[%c0] : memref<5xf32>, vector<5xf32>""",
    )
    scalars = np.True_, np.int8(-3), np.float16(1.5), np.int64(-70000), np.complex64(1 + 2j)
    (out,) = device(module, *scalars, np.zeros(5, np.float32), environment=environment)
    assert_same(out, [1, -3, 1.5, -70000, 2])


def test_an_index_is_never_narrowed(device):
    module = launch(
        "%n: index, %out: memref<f32>",
        """%w = arith.index_cast %n : index to i16  %f = arith.sitofp %w : i16 to f32
        memref.store %f, %out[] : memref<f32>""",
    )
    assert "32-bit indices" in device.error(module, np.int64(2**32), np.float32(0), environment=EMULATED)


@in_environments("native", "minimal")
def test_complex_arithmetic(device, environment):
    row = "memref<4xcomplex<f32>>"
    module = launch(
        f"%x: {row}",
        f"""%z = memref.load %x[%tx] : {row}  %e = complex.exp %z : complex<f32>  %q = complex.div %e, %z : complex<f32>
        %k = complex.constant [1.0 : f32, -2.0 : f32] : complex<f32>  %p = complex.mul %q, %k : complex<f32>
        memref.store %p, %x[%tx] : {row}""",
        threads=4,
    )
    z = np.complex64([1 + 2j, -3j, 0.5, -2 + 1j])
    np.testing.assert_allclose(device(module, z, environment=environment)[0], np.exp(z) / z * (1 - 2j), rtol=1e-6)
