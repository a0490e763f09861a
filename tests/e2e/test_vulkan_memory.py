"""Buffers, views, vectors, tables and atomics on Vulkan."""

import numpy as np
import pytest
from compiling import Compiled
from vulkan_device import DTYPES, Device, assert_same, in_environments, launch

SHARED = "#gpu.address_space<workgroup>"


@pytest.fixture(scope="module")
def device(run):
    return Device(run)


@in_environments("native", "minimal")
def test_views_of_dynamic_memrefs(device, environment):
    strided = "memref<?x?xi16, strided<[?, 2], offset: ?>>"
    turned = "memref<?x?xi16, strided<[2, ?], offset: ?>>"
    # The host's own view arrives with an offset.
    module = launch(
        "%x: memref<?x?xi16>, %y: memref<?x?xi16>, %rows: index",
        f"""%t = memref.transpose %part (i, j) -> (j, i) : {strided} to {turned}
        %flat = memref.collapse_shape %y [[0, 1]] : memref<?x?xi16> into memref<?xi16>
        %n = memref.dim %t, %c1 : {turned}
        scf.for %j = %c0 to %n step %c1 {{
          %v = memref.load %t[%tx, %j] : {turned}
          %at = affine.apply affine_map<(i, j)[n] -> (i * n + j)>(%tx, %j)[%n]
          memref.store %v, %flat[%at] : memref<?xi16>
        }}""",
        threads=3,
        before=f"""%view = memref.subview %x[1, 1] [%rows, %c3] [1, 2] : memref<?x?xi16> to {strided}
        %some = arith.cmpi ne, %rows, %c0 : index
        %part = scf.if %some -> {strided} {{ scf.yield %view : {strided} }} else {{
          %other = memref.subview %x[0, 0] [%rows, %c3] [1, 2] : memref<?x?xi16> to memref<?x?xi16, strided<[?, 2]>>
          %cast = memref.cast %other : memref<?x?xi16, strided<[?, 2]>> to {strided}
          scf.yield %cast : {strided}
        }}""",
    )
    x = np.arange(42, dtype=np.int16).reshape(6, 7)
    (y,) = device(module, x, np.zeros((3, 5), np.int16), np.int64(5), environment=environment)
    assert_same(y, x[1:, 1::2].T)


def test_memrefs_pass_through_loops_and_selects(device):
    row = "memref<16xi32>"
    module = launch(
        f"%a: {row}, %b: {row}, %n: index",
        f"""%next = affine.apply affine_map<(i) -> ((i + 1) mod 16)>(%tx)
        %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%from = %a, %to = %b) -> ({row}, {row}) {{
          %v = memref.load %from[%tx] : {row}  %w = memref.load %from[%next] : {row}  %s = arith.addi %v, %w : i32
          memref.store %s, %to[%tx] : {row}
          gpu.barrier
          scf.yield %to, %from : {row}, {row}
        }}
        %low = arith.cmpi ult, %tx, %c4 : index  %either = arith.select %low, %last#0, %last#1 : {row}
        %zero = arith.constant 0 : i32  memref.store %zero, %either[%tx] : {row}""",
        threads=16,
    )
    steps = [np.arange(16, dtype=np.int32) ** 2]
    for _ in range(3):
        steps.append(steps[-1] + np.roll(steps[-1], -1))
    a, b = device(module, steps[0], np.zeros(16, np.int32), np.int64(3))
    assert_same(b, steps[3] * (np.arange(16) >= 4))
    assert_same(a, steps[2] * (np.arange(16) < 4))


def test_a_pointer_into_the_middle_of_a_buffer(device):
    module = launch(
        "%bytes: memref<64xi8>, %shift: index",
        "%v = arith.index_cast %tx : index to i32  memref.store %v, %words[%tx] : memref<4xi32>",
        threads=4,
        before="""%words = scf.execute_region -> memref<4xi32> {
          %view = memref.view %bytes[%shift][] : memref<64xi8> to memref<4xi32>
          scf.yield %view : memref<4xi32>
        }""",
    )
    for shift in (16, 20):
        wanted = np.full(16, -1, np.int32)
        wanted[shift // 4 :][:4] = range(4)
        assert_same(device(module, np.full(64, -1, np.int8), np.int64(shift))[0].view(np.int32), wanted)


def test_an_empty_buffer_is_bound_too(device):
    module = launch(
        "%x: memref<?xf32>, %n: memref<index>",
        "%size = memref.dim %x, %c0 : memref<?xf32>  memref.store %size, %n[] : memref<index>",
    )
    assert device(module, np.zeros(0, np.float32), np.int64(9)) == [0]


def test_constants_beyond_the_push_limit_go_in_a_buffer(device, server):
    count = 40
    module = launch(
        ", ".join(f"%p{k}: i32" for k in range(count)) + f", %out: memref<{count}xi32>",
        f"""%all = vector.from_elements {", ".join(f"%p{k}" for k in range(count))} : vector<{count}xi32>
        vector.store %all, %out[%c0] : memref<{count}xi32>, vector<{count}xi32>""",
    )
    assert Compiled(server, module, "-t", "vulkan").kernel["constantsBinding"] == 1
    numbers = np.arange(count, dtype=np.int32) * 3
    assert_same(device(module, *numbers, np.zeros_like(numbers))[0], numbers)


@in_environments("native", "emulated")
def test_vectors(device, environment):
    matrix, row, bytes_ = "memref<?x8xf32>", "memref<16xf32>", "memref<16xi8>"
    module = launch(
        f"%m: {matrix}, %out: memref<4x4xf32>, %row: {row}, %bytes: {bytes_}, %n: index",
        f"""%pad = arith.constant 1.0 : f32
        %tile = vector.transfer_read %m[%c1, %c4], %pad : {matrix}, vector<4x4xf32>
        %turned = vector.transpose %tile, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
        %quad = vector.load %m[%c0, %c4] : {matrix}, vector<4xf32>
        %bias = vector.broadcast %quad : vector<4xf32> to vector<4x4xf32>
        %product = vector.contract {{indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
            affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}}
            %tile, %turned, %bias : vector<4x4xf32>, vector<4x4xf32> into vector<4x4xf32>
        vector.store %product, %out[%c0, %c0] : memref<4x4xf32>, vector<4x4xf32>

        %mask = vector.create_mask %n : vector<4xi1>
        %most = vector.mask %mask {{ vector.reduction <maximumf>, %quad : vector<4xf32> into f32 }}
            : vector<4xi1> -> f32
        %picked = vector.extract %quad[%n] : f32 from vector<4xf32>
        %sum = arith.addf %most, %picked : f32
        %changed = vector.insert %sum, %quad[%n] : f32 into vector<4xf32>
        %both = vector.interleave %quad, %changed : vector<4xf32> -> vector<8xf32>
        %even, %odd = vector.deinterleave %both : vector<8xf32> -> vector<4xf32>
        %mixed = vector.shuffle %even, %odd [7, 0, 5, 2] : vector<4xf32>, vector<4xf32>
        vector.store %mixed, %row[%c0] : {row}, vector<4xf32>
        %offsets = arith.constant dense<[2, 0, 1, 3]> : vector<4xi32>
        vector.scatter %row[%c4] [%offsets], %mask, %quad : {row}, vector<4xi32>, vector<4xi1>, vector<4xf32>
        %gaps = arith.constant dense<[false, true, false, true]> : vector<4xi1>
        %c8 = arith.constant 8 : index  %c12 = arith.constant 12 : index
        vector.compressstore %row[%c8], %gaps, %quad : {row}, vector<4xi1>, vector<4xf32>
        %spread = vector.expandload %row[%c4], %gaps, %quad : {row}, vector<4xi1>, vector<4xf32> into vector<4xf32>
        vector.store %spread, %row[%c12] : {row}, vector<4xf32>

        %six = vector.load %bytes[%c1] : {bytes_}, vector<6xi8>
        %pairs = vector.bitcast %six : vector<6xi8> to vector<3xi16>
        %doubled = arith.addi %pairs, %pairs : vector<3xi16>
        %back = vector.bitcast %doubled : vector<3xi16> to vector<6xi8>
        vector.store %back, %bytes[%c8] : {bytes_}, vector<6xi8>""",
    )
    m, raw = np.arange(32, dtype=np.float32).reshape(4, 8), np.arange(120, 136).astype(np.int8)
    inputs = m, np.zeros((4, 4), np.float32), np.zeros(16, np.float32), raw, np.int64(3)
    out, row, changed = device(module, *inputs, environment=environment)
    tile = np.vstack([m[1:, 4:], np.ones(4)])
    assert_same(out, tile @ tile.T + m[0, 4:])
    assert_same(row, [13, 4, 5, 6, 5, 6, 4, 0, 5, 7, 0, 0, 4, 5, 6, 6])
    assert_same(changed, [*raw[:8], *(raw[1:7].view(np.int16) * 2).view(np.int8), *raw[14:]])


@in_environments("native", "emulated")
def test_workgroup_and_private_memory(device, environment):
    dynamic = f"memref<?xi8, {SHARED}>"
    module = launch(
        "%x: memref<64xi8>, %out: memref<64xf32>, %bytes: i32",
        f"""%v = memref.load %x[%tx] : memref<64xi8>
        %mirror = affine.apply affine_map<(i) -> (63 - i)>(%tx)
        memref.store %v, %tile[%tx] : memref<64xi8, {SHARED}>
        %raw = gpu.dynamic_shared_memory : {dynamic}
        %c128 = arith.constant 128 : index
        %halves = memref.view %raw[%c0][] : {dynamic} to memref<64xf16, {SHARED}>
        %singles = memref.view %raw[%c128][] : {dynamic} to memref<64xf32, {SHARED}>
        %h = arith.sitofp %v : i8 to f16  memref.store %h, %halves[%tx] : memref<64xf16, {SHARED}>
        %s = arith.uitofp %v : i8 to f32  memref.store %s, %singles[%tx] : memref<64xf32, {SHARED}>
        gpu.barrier
        %own = memref.alloca() : memref<4xi8>
        %w = memref.load %tile[%mirror] : memref<64xi8, {SHARED}>
        scf.for %i = %c0 to %c4 step %c1 {{
          %k = arith.index_cast %i : index to i8  %sum = arith.addi %w, %k : i8
          memref.store %sum, %own[%i] : memref<4xi8>
        }}
        %slot = arith.remui %tx, %c4 : index  %0 = memref.load %own[%slot] : memref<4xi8>
        %1 = memref.load %halves[%mirror] : memref<64xf16, {SHARED}>
        %2 = memref.load %singles[%mirror] : memref<64xf32, {SHARED}>
        %3 = arith.sitofp %0 : i8 to f32  %4 = arith.extf %1 : f16 to f32
        %5 = arith.addf %3, %4 : f32  %6 = arith.addf %5, %2 : f32
        memref.store %6, %out[%tx] : memref<64xf32>""",
        threads=64,
        clauses=f"dynamic_shared_memory_size %bytes workgroup(%tile : memref<64xi8, {SHARED}>)",
    )
    x = np.arange(-40, 24, dtype=np.int8)
    (out,) = device(module, x, np.zeros(64, np.float32), np.int32(384), environment=environment)
    assert_same(out, 2.0 * x[::-1] + np.arange(64) % 4 + x[::-1].view(np.uint8))


@in_environments("native", "minimal")
def test_small_tables_are_in_the_kernel_and_large_ones_in_a_buffer(device, server, environment):
    small, large = np.arange(-16, 16) * 7, np.arange(33) * 0.5
    module = launch(
        "%out: memref<32xf32>",
        """%small = memref.get_global @small : memref<32xi16>  %large = memref.get_global @large : memref<33xf16>
        %0 = memref.load %small[%tx] : memref<32xi16>  %1 = memref.load %large[%tx] : memref<33xf16>
        %2 = arith.sitofp %0 : i16 to f32  %3 = arith.extf %1 : f16 to f32  %4 = arith.addf %2, %3 : f32
        memref.store %4, %out[%tx] : memref<32xf32>""",
        threads=32,
        top=f"""memref.global "private" constant @small : memref<32xi16> = dense<{small.tolist()}>
        memref.global "private" constant @large : memref<33xf16> = dense<{large.tolist()}>""",
    )
    arguments = Compiled(server, module, "-t", "vulkan").kernel["arguments"]
    assert [argument["sourceType"] for argument in arguments] == ["memref<32xf32>", "memref<33xf16>"]
    assert_same(device(module, np.zeros(32, np.float32), environment=environment)[0], small + large[:32])


@in_environments("native", "minimal")
def test_unsigned_and_vector_elements_and_resource_tables(device, environment):
    module = launch(
        "%x: memref<4xui8>, %y: memref<4xui32>, %out: memref<2x4xf32>",
        """%0 = memref.load %x[%c0] : memref<4xui8>  memref.store %0, %x[%c3] : memref<4xui8>
        %1 = memref.load %y[%c1] : memref<4xui32>  memref.store %1, %y[%c2] : memref<4xui32>
        %table = memref.get_global @table : memref<4xf32>
        %rows = memref.alloca() : memref<2xvector<3xf32>>
        %three = vector.load %table[%c1] : memref<4xf32>, vector<3xf32>
        memref.store %three, %rows[%c1] : memref<2xvector<3xf32>>
        %back = memref.load %rows[%c1] : memref<2xvector<3xf32>>
        vector.store %back, %out[%c1, %c1] : memref<2x4xf32>, vector<3xf32>""",
        top='memref.global "private" constant @table : memref<4xf32> = dense_resource<blob>',
    )
    blob = np.float32([1, 2, 3, 4]).tobytes().hex()
    module += f'{{-# dialect_resources: {{ builtin: {{ blob: "0x04000000{blob}" }} }} #-}}'
    inputs = np.uint8([200, 1, 2, 3]), np.uint32([0, 2**32 - 1, 2, 3]), np.zeros((2, 4), np.float32)
    x, y, out = device(module, *inputs, environment=environment, flags=["--bare-pointers"])
    assert_same(x, [200, 1, 2, 200])
    assert_same(y, [0, 2**32 - 1, 2**32 - 1, 3])
    assert_same(out, [[0, 0, 0, 0], [0, 2, 3, 4]])


INTEGER_ATOMICS = {
    "addi": np.add, "muli": np.multiply, "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor,
    "maxs": np.maximum, "mins": np.minimum,
}  # fmt: skip
FLOAT_ATOMICS = {"addf": np.add, "maximumf": np.maximum, "minnumf": np.minimum}


@pytest.mark.parametrize("element", ["i8", "i32", "i64", "f16", "f32", "f64"])
def test_atomics_from_many_blocks(device, element):
    kinds = FLOAT_ATOMICS if element[0] == "f" else INTEGER_ATOMICS
    values, table = "memref<512xT>", f"memref<{len(kinds)}xT>"
    lines = [f"%i = gpu.global_id x  %v = memref.load %x[%i] : {values}"]
    for k, kind in enumerate(kinds):
        lines.append(
            f"%k{k} = arith.constant {k} : index  memref.atomic_rmw {kind} %v, %out[%k{k}] : (T, {table}) -> T"
        )
    module = launch(f"%x: {values}, %out: {table}", "\n".join(lines), 8, 64).replace("T", element)
    x = (np.random.default_rng(0).integers(-2, 2, 512) * 2 + 1).astype(DTYPES[element])
    (out,) = device(module, x, np.ones(len(kinds), x.dtype))
    assert_same(out, [function.reduce(x, initial=1, dtype=x.dtype) for function in kinds.values()])


def test_a_narrow_atomic_returns_the_old_value(device):
    counter = f"memref<3xi8, {SHARED}>"
    module = launch(
        "%tickets: memref<100xi8>",
        f"""%zero = arith.constant 0 : i8  %one = arith.constant 1 : i8
        memref.store %zero, %counter[%c2] : {counter}
        gpu.barrier
        %old = memref.generic_atomic_rmw %counter[%c2] : {counter} {{
        ^bb0(%now: i8):
          %next = arith.addi %now, %one : i8
          memref.atomic_yield %next : i8
        }}
        memref.store %old, %tickets[%tx] : memref<100xi8>""",
        threads=100,
        clauses=f"workgroup(%counter : {counter})",
    )
    assert sorted(device(module, np.zeros(100, np.int8))[0]) == list(range(100))


@in_environments("minimal")
def test_blocks_that_share_a_word_do_not_race(device, environment):
    # Each block stores one byte of every word, and each of its threads a different value to the same last byte.
    module = launch(
        "%out: memref<?x4xi8>, %last: memref<4xi8>, %n: index",
        """%v = arith.index_cast %bx : index to i8
        %c8 = arith.constant 8 : index
        scf.for %i = %tx to %n step %c8 { memref.store %v, %out[%i, %bx] : memref<?x4xi8> }
        %bit = arith.shli %c1, %tx : index  %w = arith.index_cast %bit : index to i8
        memref.store %w, %last[%bx] : memref<4xi8>""",
        4,
        8,
    )
    count = 50_000
    out, last = device(
        module, np.full((count, 4), -1, np.int8), np.zeros(4, np.int8), np.int64(count), environment=environment
    )
    assert (out == range(4)).all()
    assert list(np.bitwise_count(last.view(np.uint8))) == [1] * 4
