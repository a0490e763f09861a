"""The numbers that a library's host code gives: device memory from the host, and the CPU's own arithmetic."""

import numpy as np
import pytest
from running import BFLOAT16, from_bfloat16, to_bfloat16

DOUBLE = """
  gpu.module @m {
    gpu.func @double(%x: memref<?xi32>) kernel {
      %i = gpu.block_id x
      %old = memref.load %x[%i] : memref<?xi32>
      %new = arith.addi %old, %old : i32
      memref.store %new, %x[%i] : memref<?xi32>
      gpu.return
    }
  }
"""
LAUNCH = "@m::@double blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)"


def program(results, body, extra=""):
    """A module whose entry takes the vector `%x` of `%n` elements."""
    return f"""module attributes {{gpu.container_module}} {{ {DOUBLE} {extra}
  func.func @main(%x: memref<?xi32>) -> ({results}) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = memref.dim %x, %c0 : memref<?xi32>
{body}
  }}
}}"""


@pytest.mark.parametrize("count", [0, 37])
def test_async_tokens_order_allocations_copies_and_launches(run, gpu_target, count):
    body = f"""
    %t0 = gpu.wait async
    %a, %t1 = gpu.alloc async [%t0] (%n) : memref<?xi32>
    %b, %t2 = gpu.alloc async (%n) : memref<?xi32>
    %t3 = gpu.memcpy async [%t1] %a, %x : memref<?xi32>, memref<?xi32>
    %c3 = arith.constant 3 : index
    %t4 = scf.for %i = %c0 to %c3 step %c1 iter_args(%before = %t3) -> !gpu.async.token {{
      %after = gpu.launch_func async [%before] {LAUNCH} args(%a : memref<?xi32>)
      scf.yield %after : !gpu.async.token
    }}
    %t5 = gpu.wait async [%t2, %t4]
    %t6 = gpu.memcpy async [%t5] %b, %a : memref<?xi32>, memref<?xi32>
    %t7 = gpu.dealloc async [%t6] %a : memref<?xi32>
    gpu.wait [%t7]
    return %b : memref<?xi32>"""
    x = np.arange(count, dtype=np.int32)
    (out,) = run(program("memref<?xi32>", body), gpu_target, x)
    np.testing.assert_array_equal(out, 8 * x, strict=True)


def test_host_buffer_goes_to_the_device_and_back(run, gpu_target):
    body = f"""
    %host = memref.alloc(%n) : memref<?xi32>
    scf.for %i = %c0 to %n step %c1 {{
      %value = arith.index_cast %i : index to i32
      memref.store %value, %host[%i] : memref<?xi32>
    }}
    %device = gpu.alloc(%n) : memref<?xi32>
    gpu.memcpy %device, %host : memref<?xi32>, memref<?xi32>
    gpu.launch_func {LAUNCH} args(%device : memref<?xi32>)
    gpu.memcpy %host, %device : memref<?xi32>, memref<?xi32>
    gpu.dealloc %device : memref<?xi32>
    %four = vector.load %host[%c1] : memref<?xi32>, vector<4xi32>
    %sum = vector.reduction <add>, %four : vector<4xi32> into i32
    memref.dealloc %host : memref<?xi32>
    return %sum : i32"""
    assert run(program("i32", body), gpu_target, np.zeros(5, np.int32)) == [2 + 4 + 6 + 8]


def test_host_loads_and_stores_of_device_memory_keep_their_order(run, gpu_target):
    """Doubles until the first element passes 100, counting the launches in the second."""
    body = f"""
    %limit = arith.constant 100 : i32
    %launches = scf.while (%done = %c0) : (index) -> index {{
      %first = memref.load %x[%c0] : memref<?xi32>
      %more = arith.cmpi slt, %first, %limit : i32
      scf.condition(%more) %done : index
    }} do {{
    ^next(%done: index):
      %number = arith.index_cast %done : index to i32
      memref.store %number, %x[%c1] : memref<?xi32>
      gpu.launch_func {LAUNCH} args(%x : memref<?xi32>)
      %next = arith.addi %done, %c1 : index
      scf.yield %next : index
    }}
    return %launches : index"""
    launches, x = run(program("index", body), gpu_target, np.int32([3, -1, 1]))
    assert (launches, x.tolist()) == (6, [192, 10, 64])


def test_host_memory_that_a_kernel_uses_is_on_the_device(run, gpu_target):
    body = f"""
    %table = memref.get_global @table : memref<3xi32>
    %stack = memref.alloca() : memref<3xi32>
    %shared = gpu.alloc host_shared () : memref<3xi32>
    %unranked = memref.cast %stack : memref<3xi32> to memref<*xi32>
    gpu.host_register %unranked : memref<*xi32>
    %a = memref.cast %table : memref<3xi32> to memref<?xi32>
    %b = memref.cast %stack : memref<3xi32> to memref<?xi32>
    gpu.launch_func {LAUNCH} args(%a : memref<?xi32>)
    memref.copy %table, %stack : memref<3xi32> to memref<3xi32>
    gpu.launch_func {LAUNCH} args(%b : memref<?xi32>)
    memref.copy %stack, %shared : memref<3xi32> to memref<3xi32>
    %again = memref.get_global @table : memref<3xi32>
    %kept = memref.load %again[%c1] : memref<3xi32>
    return %shared, %kept : memref<3xi32>, i32"""
    module = program("memref<3xi32>, i32", body, 'memref.global "private" @table : memref<3xi32> = dense<[1, 2, 3]>')
    out, kept = run(module, gpu_target, np.zeros(3, np.int32))
    assert (out.tolist(), kept) == ([4, 8, 12], 4)


@pytest.mark.parametrize(
    "access",
    [
        "%v = vector.load %x[%c0] : memref<?xi32>, vector<1xi32>\n%r = vector.extract %v[0] : i32 from vector<1xi32>",
        "%r = memref.atomic_rmw addi %one, %x[%c0] : (i32, memref<?xi32>) -> i32",
    ],
    ids=["vector", "atomic"],
)
def test_other_host_access_of_device_memory_is_refused_at_the_op(run, access):
    module = program("i32", f"%one = arith.constant 1 : i32\n{access}\nreturn %r : i32")
    error = run.error(module, "gfx942")
    assert "on device memory" in error
    assert access.partition("\n")[0] in error


def test_memset_fills_every_width_and_layout(run, gpu_target):
    values = {"i1": np.True_, "i8": np.int8(-2), "f16": np.float16(1.5), "f32": np.float32(-3)}
    values |= {"i64": np.int64(-1), "f64": np.float64(0.1)}
    view = "memref<2x3x{}, strided<[7, 1], offset: 8>>"
    arguments = ", ".join(f"%x{type}: memref<4x7x{type}>, %v{type}: {type}" for type in values)
    body = "".join(
        f"%w{type} = memref.subview %x{type}[1, 1] [2, 3] [1, 1] : memref<4x7x{type}> to {view.format(type)}\n"
        f"gpu.memset %w{type}, %v{type} : {view.format(type)}, {type}\n"
        for type in values
    )
    inputs = [item for value in values.values() for item in (np.zeros((4, 7), value.dtype), value)]
    outputs = run(f"func.func @f({arguments}) {{\n{body}return\n}}", gpu_target, *inputs)
    for out, value in zip(outputs, values.values(), strict=True):
        np.testing.assert_array_equal(out, np.pad(np.full((2, 3), value), [(1, 1), (1, 3)]), strict=True)


def test_copies_follow_any_layout(run, target):
    module = """
    func.func @f(%x: memref<4x6xi16>, %y: memref<6x4xi16>) -> memref<2x3xi16, strided<[12, 2], offset: 1>> {
      %turned = memref.transpose %x (i, j) -> (j, i) : memref<4x6xi16> to memref<6x4xi16, strided<[1, 6]>>
      memref.copy %turned, %y : memref<6x4xi16, strided<[1, 6]>> to memref<6x4xi16>
      %part = memref.subview %x[0, 1] [2, 3] [2, 2] : memref<4x6xi16> to memref<2x3xi16, strided<[12, 2], offset: 1>>
      return %part : memref<2x3xi16, strided<[12, 2], offset: 1>>
    }"""
    x = np.arange(24, dtype=np.int16).reshape(4, 6)
    part, y = run(module, target, x, np.zeros((6, 4), np.int16))
    np.testing.assert_array_equal(part, x[::2, 1::2], strict=True)
    np.testing.assert_array_equal(y, x.T)


def test_copy_between_different_shapes_is_an_error(run, target):
    module = """
    func.func @f(%x: memref<?xi8>, %y: memref<?xi8>) {
      memref.copy %x, %y : memref<?xi8> to memref<?xi8>
      return
    }"""
    assert "shape [3] to one of the shape [2]" in run.error(module, target, np.int8([1, 2, 3]), np.int8([1, 2]))


def test_reshape_is_a_view_that_writes_nothing(run, target):
    module = """
    func.func @f(%x: memref<*xi8>, %n: index) -> memref<?xi8> {
      %c0 = arith.constant 0 : index
      %shape = memref.alloca() : memref<1xindex>
      memref.store %n, %shape[%c0] : memref<1xindex>
      %flat = memref.reshape %x(%shape) : (memref<*xi8>, memref<1xindex>) -> memref<?xi8>
      return %flat : memref<?xi8>
    }"""
    (flat,) = run(module, target, np.int8([[1, 2], [3, 4]]), np.int64(4))
    assert flat.tolist() == [1, 2, 3, 4]


def test_realloc_keeps_the_elements(run, target):
    module = """
    func.func @f(%x: memref<2xi8>, %n: index) -> memref<?xi8> {
      %small = memref.alloc() : memref<2xi8>
      memref.copy %x, %small : memref<2xi8> to memref<2xi8>
      %large = memref.realloc %small(%n) : memref<2xi8> to memref<?xi8>
      return %large : memref<?xi8>
    }"""
    (large,) = run(module, target, np.int8([5, 6]), np.int64(100))
    assert (large.size, large[:2].tolist()) == (100, [5, 6])


def convert(run, target, values, op, source, result):
    module = f"""
    func.func @f(%x: memref<?x{source}>) -> memref<?x{result}> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %x, %c0 : memref<?x{source}>
      %y = memref.alloc(%n) : memref<?x{result}>
      scf.for %i = %c0 to %n step %c1 {{
        %from = memref.load %x[%i] : memref<?x{source}>
        %to = arith.{op} %from : {source} to {result}
        memref.store %to, %y[%i] : memref<?x{result}>
      }}
      return %y : memref<?x{result}>
    }}"""
    return run(module, target, values)[0]


def widen(narrow):
    with np.errstate(invalid="ignore"):
        return (from_bfloat16(narrow) if narrow.dtype == BFLOAT16 else narrow).astype(np.float64)


def assert_same_numbers(got, wanted):
    np.testing.assert_array_equal(got, wanted)
    assert (np.isnan(wanted) | (np.signbit(got) == np.signbit(wanted))).all()


@pytest.mark.parametrize("target", ["x86-64", "native"])
@pytest.mark.parametrize(("wide", "wide_type"), [("f32", np.float32), ("f64", np.float64)])
@pytest.mark.parametrize(("narrow", "narrow_type", "infinity"), [("f16", "f2", 0x7C00), ("bf16", BFLOAT16, 0x7F80)])
def test_narrow_floats_convert_exactly(run, target, wide, wide_type, narrow, narrow_type, infinity):
    """Widens every number. Narrows every tie, and the wide numbers on both sides of it."""
    every = np.arange(2**16, dtype=np.uint16).view(narrow_type)
    assert_same_numbers(convert(run, target, every, "extf", narrow, wide), widen(every))

    below, above = widen(every[:infinity]), widen(every[1 : infinity + 1])
    ties = (below + np.append(np.diff(below), below[-1] - below[-2]) / 2).astype(wide_type)
    even = np.where(np.arange(infinity) % 2, above, below)
    limits = np.finfo(wide_type)
    inputs = [np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [0, limits.smallest_subnormal, limits.max]]
    inputs = np.concatenate([*inputs, [np.inf, np.nan]]).astype(wide_type)
    wanted = np.concatenate([below, even, above, [0, 0, np.inf, np.inf, np.nan]])
    got = convert(run, target, np.append(inputs, -inputs), "truncf", wide, narrow)
    assert_same_numbers(widen(got), np.append(wanted, -wanted))


@pytest.mark.parametrize("target", ["x86-64", "native"])
def test_integers_become_narrow_floats(run, target):
    values = np.int32([0, -1, 257, 259, 2049, 2051, -65519, 65520])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(convert(run, target, values, "sitofp", "i32", "f16"), values.astype(np.float16))
    assert convert(run, target, values, "sitofp", "i32", "bf16").tobytes() == to_bfloat16(values).tobytes()
