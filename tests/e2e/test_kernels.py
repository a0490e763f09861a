"""What a hand-written kernel can do, executed on each device that there is."""

import math
import re

import numpy as np
import pytest
from batching import FLOATS, INTEGERS, WORKGROUP, Batch, as_type, find_subgroup_size, launch
from compiling import Compiled
from running import on_targets


def function(arguments, *code):
    lines = "\n".join(code)
    return f"func.func @main({arguments}) {{\n{lines}\nreturn\n}}\n"


def make_shuffles(lanes):
    batch, rng, own = Batch(), np.random.default_rng(1), np.arange(2 * lanes)
    lane, start = own % lanes, own - own % lanes
    sources = {"xor": lane ^ 3, "up": lane - 3, "down": lane + 3, "idx": np.full_like(lane, 3)}
    shapes = [(name, ()) for name in ("i1", *INTEGERS, *FLOATS)] + [("f16", (3,)), ("i8", (4,)), ("f64", (2,))]
    for index, (name, shape) in enumerate(shapes):
        type_ = f"vector<{shape[0]}x{name}>" if shape else name
        size = (len(own), *shape)
        x = as_type(name, rng.normal(size=size) if name in FLOATS else rng.integers(-(2**63), 2**63, size))
        x = rng.random(size) < 0.5 if name == "i1" else x
        for turn, (mode, source) in enumerate(sources.items()):
            width = lanes if (index + turn) % 2 else lanes // 2
            valid = (lane < width) & (source >= 0) & (source < width)
            body = f"""%offset = arith.constant 3 : i32
                       %width = arith.constant {width} : i32
                       %v, %valid = gpu.shuffle {mode} %a, %offset, %width : {type_}
                       %r = arith.select %valid, %v, %a : {type_}"""
            batch.add(body, [(name, x)], (name, x[np.where(valid, start + source, own)]), [len(own)])
    x = rng.normal(size=len(own))
    for body, source in {
        f"%r, %valid = gpu.rotate %a, 3, {lanes} : f64": (lane + 3) % lanes,
        "%r = gpu.subgroup_broadcast %a, first_active_lane : f64": 0,
        "%l = arith.constant 2 : i32\n%r = gpu.subgroup_broadcast %a, specific_lane %l : f64": 2,
    }.items():
        batch.add(body, [("f64", x)], ("f64", x[start + source]), [len(own)])
    return batch


def test_shuffles_move_any_type(run, gpu_target):
    make_shuffles(find_subgroup_size(run, gpu_target)).check(run, gpu_target)


def test_ids(run, gpu_target):
    batch, lanes, grid = Batch(), find_subgroup_size(run, gpu_target), (2, 3, 2)
    for block, hidden in ((4, 4, 1), False), ((12, 2, 3), False), ((5, 3, 7), True):
        bz, by, bx, tz, ty, tx = np.indices((*grid[::-1], *block[::-1])).reshape(6, -1)
        thread = np.arange(len(tx)) % math.prod(block)
        ids = {
            "gpu.global_id x": bx * block[0] + tx,
            "gpu.global_id y": by * block[1] + ty,
            "gpu.global_id z": bz * block[2] + tz,
            "gpu.lane_id": thread % lanes,
            "gpu.subgroup_id : index": thread // lanes,
            "gpu.num_subgroups : index": np.full_like(thread, -(-math.prod(block) // lanes)),
        }
        body = "".join(f"%x{n} = {op}\n%y{n} = arith.index_cast %x{n} : index to i32\n" for n, op in enumerate(ids))
        body += "%r = vector.from_elements %y0, %y1, %y2, %y3, %y4, %y5 : vector<6xi32>"
        batch.add(body, [], ("i32", np.stack(list(ids.values()), 1)), block, grid, hide_block=hidden)
    batch.check(run, gpu_target)


def test_workgroup_memory(run, gpu_target):
    """Each kernel reverses a block's values."""
    tile, raw, x = f"memref<96xf32, {WORKGROUP}>", f"memref<?xi8, {WORKGROUP}>", np.arange(192.0)
    batch, reverse = Batch(), x.reshape(2, 96)[:, ::-1].ravel()

    body = f"""memref.store %a, %tile[%t] : {tile}
               gpu.barrier
               %other = affine.apply affine_map<(t) -> (95 - t)>(%t)
               %r = memref.load %tile[%other] : {tile}"""
    dynamic = f"""%raw = gpu.dynamic_shared_memory : {raw}
                  %shift = arith.constant 16 : index
                  %tile = memref.view %raw[%shift][] : {raw} to {tile}"""
    batch.code.append("%bytes = arith.constant 400 : i32")
    for definition, extra in [
        ("", f"workgroup(%tile : {tile})"),
        (f"%tile = memref.alloc() : {tile}", ""),
        (f"%tile = memref.alloca() : {tile}", ""),
        (dynamic, "dynamic_shared_memory_size %bytes"),
    ]:
        batch.add(f"{definition}\n{body}", [("f32", x)], ("f32", reverse), [96], extra=extra)
    batch.check(run, gpu_target)


def make_static_and_dynamic():
    tile, raw = f"memref<7xi32, {WORKGROUP}>", f"memref<?xi8, {WORKGROUP}>"
    body = f"""%raw = gpu.dynamic_shared_memory : {raw}
               %byte = arith.trunci %a : i32 to i8
               memref.store %byte, %raw[%t] : {raw}
               memref.store %a, %tile[%t] : {tile}
               gpu.barrier
               %first = memref.load %raw[%zero] : {raw}
               %start = arith.extui %first : i8 to i32
               %r = affine.for %n = 0 to 7 iter_args(%sum = %start) -> i32 {{
                 %v = memref.load %tile[%n] : {tile}
                 %next = arith.addi %sum, %v : i32
                 affine.yield %next : i32
               }}"""
    batch, x = Batch(), np.arange(1001, 1008)
    batch.code.append("%bytes = arith.constant 8 : i32")
    extra = f"dynamic_shared_memory_size %bytes workgroup(%tile : {tile})"
    batch.add(body, [("i32", x)], ("i32", [x.sum() + x[0] % 256] * 7), [7], extra=extra)
    return batch


@on_targets("vulkan", "rocm")
def test_static_and_dynamic_workgroup_memory_do_not_overlap(run, target):
    make_static_and_dynamic().check(run, target)


def test_ptx_keeps_workgroup_arrays_apart_and_aligned_for_its_loads(server):
    ptx = Compiled(server, make_static_and_dynamic().module, "-t", "compute_90").text(".ptx")
    assert re.search(r"\.extern \.shared \.align 16 \.b8 \w+\[\];", ptx)
    assert ptx.count("ld.shared.v4.b32") == 2
    assert re.search(r"\.shared \.align 16 \.b8 \w+\[32\];", ptx)


ATOMICS = {
    **{"addf": np.add, "mulf": np.multiply, "addi": np.add, "muli": np.multiply},
    **{"maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax, "minnumf": np.fmin},
    **{"maxs": np.maximum, "mins": np.minimum, "maxu": np.maximum, "minu": np.minimum},
    **{"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor},
}


def make_atomics(names):
    """A module in which 40 threads update one element for each operator and type, with its inputs and results."""
    rng, arguments, code, inputs, wanted = np.random.default_rng(2), [], [], [], []
    for name in names:
        kinds = [kind for kind in ATOMICS if kind.endswith("f") == (name in FLOATS)]
        x = rng.choice([-2, -1, -0.5, 0.5, 1, 2], 40) if name in FLOATS else rng.integers(-(2**63), 2**63, 40) | 1
        x, cells, source = as_type(name, x), f"memref<12x{name}>", f"memref<40x{name}>"
        arguments += [f"%x{name}: {source}", f"%cells{name}: {cells}"]
        inputs += [x, np.ones(12, x.dtype)]
        body = f"%v = memref.load %x{name}[%i] : {source}\n"
        for at, kind in enumerate(kinds):
            body += f"%at{at} = arith.constant {at} : index\n"
            body += f"memref.atomic_rmw {kind} %v, %cells{name}[%at{at}] : ({name}, {cells}) -> {name}\n"
        code.append(f"scf.forall (%i) in (40) {{\n{body}}}")
        terms = np.append(x, x.dtype.type(1))
        views = [terms.view(f"u{x.itemsize}") if kind.endswith("u") else terms for kind in kinds]
        wanted.append([ATOMICS[k].reduce(v, dtype=v.dtype).astype(x.dtype) for k, v in zip(kinds, views, strict=True)])
    return function(", ".join(arguments), *code), inputs, wanted


@pytest.mark.parametrize("names", [("i32", "f32"), ("i8", "i16", "i64", "f16", "f64")], ids=["words", "others"])
def test_atomics(run, target, names):
    module, inputs, wanted = make_atomics(names)
    for got, each in zip(run(module, target, *inputs), wanted, strict=True):
        np.testing.assert_array_equal(got[: len(each)], each)


def test_atomics_give_each_thread_another_old_value(run, gpu_target):
    counter = f"memref<1xi32, {WORKGROUP}>"
    body = f"""%c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      memref.store %zero, %count[%c0] : {counter}
      gpu.barrier
      %first = memref.atomic_rmw addi %one, %count[%c0] : (i32, {counter}) -> i32
      %second = memref.generic_atomic_rmw %total[] : memref<i32> {{
      ^bb0(%old: i32):
        %new = arith.addi %old, %one : i32
        memref.atomic_yield %new : i32
      }}
      %both = vector.from_elements %first, %second : vector<2xi32>
      vector.store %both, %out[%i, %c0] : memref<70x2xi32>, vector<2xi32>"""
    code = launch(body, [70], extra=f"workgroup(%count : {counter})")
    module = function("%total: memref<i32>, %out: memref<70x2xi32>", code)
    total, out = run(module, gpu_target, np.int32(0), np.zeros((70, 2), np.int32))
    assert total == 70
    assert np.sort(out, 0).T.tolist() == [list(range(70))] * 2


def make_vectors():
    batch, rng = Batch(), np.random.default_rng(3)
    x, y, rows = rng.integers(-9, 9, (6, 2, 3)), rng.integers(-9, 9, (6, 3, 2)), np.arange(6)
    a, b, index = ("f32", x), ("f32", y), ("i32", rows)
    batch.add("%r = arith.mulf %a, %a : vector<2x3xf32>", [a], ("f32", x * x))
    batch.add("%r = vector.transpose %a, [1, 0] : vector<2x3xf32> to vector<3x2xf32>", [a], ("f32", x.swapaxes(1, 2)))
    batch.add("%r = vector.shape_cast %a : vector<2x3xi8> to vector<6xi8>", [("i8", x)], ("i8", x.reshape(6, 6)))
    batch.add("%r = math.absi %a : vector<2x3xi32>", [("i32", x)], ("i32", abs(x)))
    batch.add("%r = math.ctlz %a : vector<2x3xi32>", [("i32", 2 ** abs(x))], ("i32", 31 - abs(x)))
    batch.add("%r = math.cttz %a : vector<2x3xi32>", [("i32", 2 ** abs(x))], ("i32", abs(x)))
    batch.add("%low, %r = arith.mulsi_extended %a, %a : vector<2x3xi8>", [("i8", 9 * x)], ("i8", 81 * x * x >> 8))
    batch.add("%r = arith.cmpf olt, %a, %b : vector<2x3xf32>", [a, ("f32", -x)], ("i1", x < -x))
    body = """%start = arith.constant dense<1.0> : vector<2xf32>
              %r = vector.multi_reduction <add>, %a, %start [1] : vector<2x3xf32> to vector<2xf32>"""
    batch.add(body, [a], ("f32", x.sum(2) + 1))
    body = """%start = arith.constant dense<1.0> : vector<2x2xf32>
      %r = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
             affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]}
           %a, %b, %start : vector<2x3xf32>, vector<3x2xf32> into vector<2x2xf32>"""
    batch.add(body, [a, b], ("f32", x @ y + 1))

    choose = (
        "%n = arith.index_cast %b : i32 to index\n%p, %q = affine.delinearize_index %n into (2, 3) : index, index\n"
    )
    for body, wanted in {
        "%r = vector.extract %a[%p, %q] : f32 from vector<2x3xf32>": x[rows, rows // 3, rows % 3],
        "%r = vector.extract %a[%p] : vector<3xf32> from vector<2x3xf32>": x[rows, rows // 3],
        "%v = arith.constant 50.0 : f32\n%r = vector.insert %v, %a[%p, %q] : f32 into vector<2x3xf32>": np.where(
            np.eye(6).reshape(6, 2, 3), 50, x
        ),
    }.items():
        batch.add(choose + body, [a, index], ("f32", wanted))
    return batch


def test_vectors_of_higher_rank(run, target):
    make_vectors().check(run, target)


def test_masked_accesses_of_higher_rank(run, target):
    batch, rng = Batch(), np.random.default_rng(5)
    x, mask = rng.integers(1, 99, (4, 2, 3)), rng.random((4, 2, 3)) < 0.6
    grid, row = "memref<3x4xf32>", "memref<8xf32>"
    values, flags, offsets = (f"vector<2x3x{name}>" for name in ("f32", "i1", "i32"))
    start = f"""%one = arith.constant 1 : index
                %none = arith.constant dense<0.0> : {values}
                %forward = arith.constant dense<[[0, 1, 2], [3, 4, 5]]> : {offsets}
                %backward = arith.constant dense<[[5, 4, 3], [2, 1, 0]]> : {offsets}
                %all = vector.constant_mask [2, 3] : {flags}
                %grid = memref.alloca() : {grid}
                %row = memref.alloca() : {row}
             """
    for body, wanted in {
        f"""vector.store %a, %grid[%one, %one] : {grid}, {values}
            %r = vector.maskedload %grid[%one, %one], %b, %none : {grid}, {flags}, {values} into {values}""": x * mask,
        f"""vector.store %none, %grid[%one, %one] : {grid}, {values}
            vector.maskedstore %grid[%one, %one], %b, %a : {grid}, {flags}, {values}
            %r = vector.load %grid[%one, %one] : {grid}, {values}""": x * mask,
        f"""vector.scatter %row[%one] [%backward], %all, %a : {row}, {offsets}, {flags}, {values}
            %r = vector.gather %row[%one] [%forward], %b, %none
                : {row}, {offsets}, {flags}, {values} into {values}""": x[:, ::-1, ::-1] * mask,
    }.items():
        batch.add(start + body, [("f32", x), ("i1", mask)], ("f32", wanted))
    batch.check(run, target)


def test_a_thread_that_leaves_a_loop_early_keeps_its_results(run, target):
    """Each thread searches from its own place for a number that is not 1."""
    batch, x = Batch(), np.int32([1, 1, 5, 1, 1, 1, 1, 7, 9, 1, 4, 1, 1, 1, 1, 8])
    body = f"""%one = arith.constant 1 : i32
      %step = arith.constant 1 : index
      %end, %r = scf.while (%at = %i) : (index) -> (index, i32) {{
        %v = memref.load {batch.pass_array("memref<16xi32>", x)}[%at] : memref<16xi32>
        %more = arith.cmpi eq, %v, %one : i32
        %next = arith.addi %at, %step : index
        scf.condition(%more) %next, %v : index, i32
      }} do {{
      ^bb0(%next: index, %v: i32):
        scf.yield %next : index
      }}"""
    batch.add(body, [], ("i32", [x[at:][x[at:] != 1][0] for at in range(16)]))
    batch.check(run, target)


def test_a_switch_compares_all_bits_of_its_index(run, target):
    body = """%n = arith.index_cast %a : i64 to index
      %r = scf.index_switch %n -> i32
      case 2 { %v = arith.constant 10 : i32  scf.yield %v : i32 }
      case 4294967299 { %v = arith.constant 20 : i32  scf.yield %v : i32 }
      case -1 { %v = arith.constant 30 : i32  scf.yield %v : i32 }
      default { %v = arith.constant 40 : i32  scf.yield %v : i32 }"""
    batch = Batch()
    batch.add(body, [("i64", [2, 2**32 + 3, -1, 2**32 + 2, 3, 2**32 - 1])], ("i32", [10, 20, 30, 40, 40, 40]))
    batch.check(run, target)


def test_an_atomic_on_the_last_bytes_of_a_buffer(run, target):
    loop = """%one = arith.constant 1 : i8
      scf.forall (%i, %j) in (5, 3) { %old = memref.atomic_rmw addi %one, %x[%j] : (i8, memref<3xi8>) -> i8 }"""
    (counts,) = run(function("%x: memref<3xi8>", loop), target, np.int8([1, 2, 3]))
    assert counts.tolist() == [6, 7, 8]


def test_strided_copies_and_transfers_past_the_end(run, gpu_target):
    view = "memref<3x2xf32, strided<[10, 2], offset: 1>>"
    body = f"""%c1 = arith.constant 1 : index
      %pad = arith.constant -1.0 : f32
      %part = memref.subview %x[0, 1] [3, 2] [2, 2] : memref<6x5xf32> to {view}
      memref.copy %part, %copy : {view} to memref<3x2xf32>
      %v = vector.transfer_read %copy[%c1, %c1], %pad : memref<3x2xf32>, vector<3x2xf32>
      vector.transfer_write %v, %out[%t, %t] : vector<3x2xf32>, memref<3x2xf32>"""
    module = function("%x: memref<6x5xf32>, %copy: memref<3x2xf32>, %out: memref<3x2xf32>", launch(body, [1]))
    x, zeros = np.arange(30, dtype=np.float32).reshape(6, 5), np.zeros((3, 2), np.float32)
    copy, out = run(module, gpu_target, x, zeros, zeros)
    assert copy.tolist() == x[::2, 1::2].tolist()
    assert out.tolist() == [[13, -1], [23, -1], [-1, -1]]


def test_constants_of_the_host_reach_a_kernel(run, target):
    batch = Batch(
        'memref.global "private" constant @half : memref<f16> = dense<1.5>\n'
        'memref.global "private" constant @table : memref<3xi32> = dense<[7, 8, 9]>'
    )
    batch.add("%g = memref.get_global @half : memref<f16>\n%r = memref.load %g[] : memref<f16>", [], ("f16", [1.5]))
    body = "%g = memref.get_global @table : memref<3xi32>\n%r = memref.load %g[%i] : memref<3xi32>"
    batch.add(body, [], ("i32", [7, 8, 9]))
    for flags in ([], ["-O0"]):
        batch.check(run, target, flags)


@on_targets("cuda", "rocm")
def test_parameters_of_odd_widths(run, target):
    widths = (1, 4, 24, 48)
    narrow = "".join(f"%n{bits} = arith.trunci %x : i64 to i{bits}\n" for bits in widths)
    body = "".join(f"%w{bits} = arith.extsi %n{bits} : i{bits} to i64\n" for bits in widths)
    body += "%c0 = arith.constant 0 : index\n%v = vector.from_elements %w1, %w4, %w24, %w48 : vector<4xi64>\n"
    body += "vector.store %v, %out[%c0] : memref<4xi64>, vector<4xi64>"
    # A kernel would repeat a truncation of an argument, but not of a loaded value.
    load = "%x = memref.load %in[] : memref<i64>"
    module = function("%in: memref<i64>, %out: memref<4xi64>", load, narrow, launch(body, [1]))
    (out,) = run(module, target, np.int64(0x7654_8000_0012_345B), np.zeros(4, np.int64))
    assert out.tolist() == [-1, -5, 0x12345B, 0x8000_0012_345B - 2**48]


@on_targets("cuda", "rocm")
def test_printf_widens_its_arguments(run, target):
    body = r'gpu.printf "%d %u %.1f %d %x 100%%\n", %a, %a, %h, %long, %i : i8, i8, f16, i64, index'
    module = function("%a: i8, %h: f16, %long: i64", launch(body, [2]))
    printed = run.process(module, target, np.int8(-3), np.float16(1.5), np.int64(-(2**40))).stdout
    assert sorted(printed.splitlines()) == [f"-3 253 1.5 -1099511627776 {thread} 100%" for thread in (0, 1)]


def test_a_failed_assert_comes_back_with_its_message(run, gpu_target):
    """The other threads go on to a barrier, which the failed one must not keep them at."""
    body = """%v = memref.load %x[%i] : memref<128xi32>
      %limit = arith.constant 100 : i32
      %small = arith.cmpi slt, %v, %limit : i32
      cf.assert %small, "at most 99%s, \\"please\\""
      func.call @check_sign(%v) : (i32) -> ()
      %sum = gpu.all_reduce add %v {} : (i32) -> i32
      memref.store %sum, %x[%i] : memref<128xi32>"""
    module = """func.func private @check_sign(%v: i32) {
      %zero = arith.constant 0 : i32
      %ok = arith.cmpi sge, %v, %zero : i32
      cf.assert %ok, "no negative values"
      return
    }\n""" + function("%x: memref<128xi32>", launch(body, [64], [2]))
    ones = np.ones(128, np.int32)
    assert run(module, gpu_target, ones)[0].tolist() == [64] * 128
    for value, message in (100, 'at most 99%s, "please"'), (-1, "no negative values"):
        assert message in run.error(module, gpu_target, np.where(np.arange(128) == 77, np.int32(value), ones))


def test_a_stack_buffer_in_a_loop_takes_its_room_once(run, target):
    body = """%end = arith.constant 5000 : index
      %one = arith.constant 1 : index
      %r = scf.for %n = %zero to %end step %one iter_args(%sum = %a) -> i32 {
        %buffer = memref.alloca() : memref<1024xi32>
        %at = arith.index_cast %a : i32 to index
        %from = arith.index_cast %b : i32 to index
        memref.store %sum, %buffer[%at] : memref<1024xi32>
        %v = memref.load %buffer[%from] : memref<1024xi32>
        %next = arith.addi %v, %a : i32
        scf.yield %next : i32
      }"""
    batch = Batch()
    batch.add(body, [("i32", [1, 2])] * 2, ("i32", [5001, 10002]))
    batch.check(run, target)


@pytest.mark.parametrize(("chip", "lanes"), [("sm_75", 32), ("gfx90a", 64), ("gfx1201", 32)])
def test_the_same_kernels_assemble_for_chips_that_are_not_here(server, chip, lanes):
    atomics, _, _ = make_atomics((*INTEGERS, "f16", "f32", "f64"))
    for module in (make_shuffles(lanes).module, make_vectors().module, atomics):
        assert Compiled(server, module, "-t", chip).file(".cubin" if "sm" in chip else ".hsaco").startswith(b"\x7fELF")
