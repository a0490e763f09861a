"""Parallel loops give the same numbers however they are mapped, on each device that there is."""

import numpy as np
import pytest
from batching import launch
from compiling import Compiled


def forall(variables, sizes, mapping, body):
    """`mapping` reads `thread y x` or `warp 1 0`, where a number is a linear dimension."""
    unit, *axes = mapping.split() or [""]
    attributes = ", ".join(f"#gpu.{unit}<{'linear_dim_' * axis.isdigit()}{axis}>" for axis in axes)
    return f"scf.forall ({variables}) in ({sizes}) {{\n{body}\n}}" + (f" {{mapping = [{attributes}]}}" if axes else "")


def main(arguments, *code):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
    lines = "\n".join(code)
    return f"func.func @main({arguments}) {{\n{constants}%one = arith.constant 1 : i32\n{lines}\nreturn\n}}\n"


def increment(place, type_):
    """Not atomic, so that it also shows an iteration that several threads take one after the other."""
    return f"""%old = memref.load {place} : {type_}
               %new = arith.addi %old, %one : i32
               memref.store %new, {place} : {type_}"""


# The mappings of nested loops, which have four dimensions together.
NESTS = [
    ["block y x", "thread y x"],
    ["block x", "thread z y x"],
    ["block z x y", "thread y"],
    ["block 1 0", "thread 0 1"],
    ["block x", "warp z y x"],
    ["block 0", "warpgroup 0", "warp 0", "lane 0"],
    ["block x", "warpgroup y x", "thread x"],
    ["block y", "block x", "warp 0", "thread 0"],
    ["thread 3 2 1 0"],
    ["block 0 1 2 3"],
    ["thread x", "thread y x", "block x"],
]


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (1, 2, 3, 1100)], ids=["small", "past a block"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_each_iteration_runs_once(run, target, shape, dynamic):
    """The buffers are one larger than the loops along each side, which shows an iteration too many."""
    type_ = f"memref<{'x'.join(str(size + 1) for size in shape)}xi32>"
    sizes, code = [f"%n{axis}" if dynamic else str(size) for axis, size in enumerate(shape)], []
    for index, nest in enumerate(NESTS):
        body, end = increment(f"%x{index}[%i0, %i1, %i2, %i3]", type_), 4
        for mapping in reversed(nest):
            start = end - mapping.count(" ")
            variables = ", ".join(f"%i{axis}" for axis in range(start, end))
            body, end = forall(variables, ", ".join(sizes[start:end]), mapping, body), start
        code.append(body)
    arguments = [*(f"%n{axis}: index" for axis in range(4)), *(f"%x{index}: {type_}" for index in range(len(NESTS)))]
    wanted = np.pad(np.ones(shape, np.int32), (0, 1))
    outputs = run(main(", ".join(arguments), *code), target, *np.int64(shape), *[0 * wanted] * len(NESTS))
    assert [nest for nest, got in zip(NESTS, outputs, strict=True) if (got != wanted).any()] == []


def test_loops_with_bounds_and_steps_may_be_empty(run, target):
    body = increment("%x[%i, %j]", "memref<9x9xi32>")
    mapped = "{mapping = [#gpu.block<x>, #gpu.thread<x>]}"
    processors = ", ".join(
        f"#gpu.loop_dim_map<processor = {name}, map = (d) -> (d), bound = (d) -> (d)>"
        for name in ("block_y", "sequential")
    )
    module = main(
        "%end: index, %x: memref<9x9xi32>",
        f"scf.forall (%i, %j) = (1, 2) to (%end, 9) step (3, 2) {{\n{body}\n}} {mapped}",
        f"scf.parallel (%i, %j) = (%c1, %c0) to (%end, %c3) step (%c2, %c1) {{\n{body}\n}}",
        f"scf.parallel (%i, %j) = (%c2, %c1) to (%end, %end) step (%c1, %c3) {{\n{body}\n}}",
        f"{{mapping = [{processors}]}}",
    )
    for end in (9, 2, 0, -4):
        wanted, stop = np.zeros((9, 9), np.int32), max(end, 0)
        wanted[1:stop:3, 2::2] += 1
        wanted[1:stop:2, :3] += 1
        wanted[2:stop, 1:stop:3] += 1
        np.testing.assert_array_equal(run(module, target, np.int64(end), 0 * wanted)[0], wanted)


def reverse_into(source, destination, mapping):
    """Each is an access with `{}` for the last index."""
    body = f"""%other = affine.apply affine_map<(j) -> (99 - j)>(%j)
               %v = memref.load {source.format("%other")}
               %w = arith.addi %v, %one : i32
               memref.store %w, {destination.format("%j")}"""
    return forall("%j", 100, mapping, body)


ROWS, ROW, TILE = "memref<3x100xi32>", "%x[%b, {}] : memref<3x100xi32>", "%tile[{}] : memref<100xi32>"
X = np.arange(300, dtype=np.int32).reshape(3, 100)


@pytest.mark.parametrize("outer", ["block x", "warp x", ""])
def test_loops_that_share_a_buffer_wait_for_each_other(run, target, outer):
    copy = f"%v = memref.load {TILE}\nmemref.store %v, {ROW}".format("%j", "%j")
    body = f"""%tile = memref.alloc() : memref<100xi32>
      scf.for %round = %c0 to %c3 step %c1 {{
        {reverse_into(ROW, TILE, "thread x")}
        {forall("%j", 100, "thread 0", copy)}
      }}
      memref.dealloc %tile : memref<100xi32>"""
    (x,) = run(main(f"%x: {ROWS}", forall("%b", 3, outer, body)), target, X)
    np.testing.assert_array_equal(x, X[:, ::-1] + 3)


def check_code_between_loops(run, target, wrap):
    row = "memref<100xi32, strided<[1], offset: ?>>"
    body = f"""%tile = memref.alloca() : memref<100xi32>
      %row = memref.subview %x[%b, 0] [1, 100] [1, 1] : {ROWS} to {row}
      memref.copy %row, %tile : {row} to memref<100xi32>
      {increment("%tile[%c2]", "memref<100xi32>")}
      %before = memref.atomic_rmw addi %one, %counts[%b] : (i32, memref<3xi32>) -> i32
      {reverse_into(TILE, ROW, "thread x").replace("%one", "%before")}"""
    x, counts = run(main(f"%x: {ROWS}, %counts: memref<3xi32>", wrap(body)), target, X, X[0, 5:8])
    np.testing.assert_array_equal(x, (X + (np.arange(100) == 2))[:, ::-1] + [[5], [6], [7]])
    assert counts.tolist() == [6, 7, 8]


@pytest.mark.parametrize("outer", ["block x", "warpgroup x"])
def test_code_between_loops_takes_effect_once(run, target, outer):
    check_code_between_loops(run, target, lambda body: forall("%b", 3, outer, body))


def test_code_between_loops_takes_effect_once_in_a_kernel_too(run, gpu_target):
    check_code_between_loops(run, gpu_target, lambda body: launch(forall("%b", 3, "warp x", body), [70]))


@pytest.mark.parametrize("block", [(33, 1), (16, 9)])
def test_loops_in_a_kernel_share_its_threads(run, gpu_target, block):
    loops = reverse_into(ROW, ROW.replace("%x", "%y"), "thread x") + "\n"
    loops += reverse_into(ROW.replace("%x", "%y"), ROW, "warp 0")
    module = main(f"%x: {ROWS}, %y: {ROWS}", launch(forall("%b", 3, "block x", loops), block, [2]))
    x, y = run(module, gpu_target, X, 0 * X)
    np.testing.assert_array_equal(y, X[:, ::-1] + 1)
    np.testing.assert_array_equal(x, X + 2)


def test_more_iterations_than_a_grid_has_blocks(run, gpu_target):
    type_ = "memref<66000xi32>"
    module = main(f"%x: {type_}", forall("%b", 66000, "block y", increment("%x[%b]", type_)))
    assert (run(module, gpu_target, np.zeros(66000, np.int32))[0] == 1).all()


def parallel(body, end="%n"):
    return f"scf.parallel (%i) = (%c0) to ({end}) step (%c1) {{\n{body}\n}}"


def two_steps(index):
    """Doubles %x into a buffer, and then reads that at `index`."""
    first = (
        "%v = memref.load %x[%i] : memref<?xi32>\n%w = arith.addi %v, %v : i32\nmemref.store %w, %t[%i] : memref<?xi32>"
    )
    second = f"""%j = affine.apply affine_map<(i)[n] -> ({index})>(%i)[%n]
                 %v = memref.load %t[%j] : memref<?xi32>
                 memref.store %v, %x[%i] : memref<?xi32>"""
    start = "%n = memref.dim %x, %c0 : memref<?xi32>\n%t = memref.alloc(%n) : memref<?xi32>"
    return main("%x: memref<?xi32>", start, parallel(first), parallel(second), "memref.dealloc %t : memref<?xi32>")


@pytest.mark.parametrize(("index", "step", "kernels"), [("i", 1, 1), ("n - 1 - i", -1, 2)])
def test_parallel_loops_are_fused_only_if_that_is_right(server, run, target, index, step, kernels):
    x = np.arange(1000, dtype=np.int32)
    np.testing.assert_array_equal(run(two_steps(index), target, x)[0], 2 * x[::step])
    assert len(Compiled(server, two_steps(index), "-t", "compute_90").result["kernels"]) == kernels


REDUCTION = """func.func @main(%x: memref<{shape}xi32>) -> (i32, f32) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %x, %c0 : memref<{shape}xi32>
  %columns = memref.dim %x, %c1 : memref<{shape}xi32>
  %seven = arith.constant 7 : i32
  %low = arith.constant -1.0e6 : f32
  %sum, %most = scf.parallel (%i, %j) = (%c0, %c0) to (%rows, %columns) step (%c1, %c1)
      init (%seven, %low) -> (i32, f32) {{
    %v = memref.load %x[%i, %j] : memref<{shape}xi32>
    %f = arith.sitofp %v : i32 to f32
    scf.reduce(%v, %f : i32, f32) {{
    ^bb0(%p: i32, %q: i32):
      %r = arith.addi %p, %q : i32
      scf.reduce.return %r : i32
    }}, {{
    ^bb0(%p: f32, %q: f32):
      %r = arith.maximumf %p, %q : f32
      scf.reduce.return %r : f32
    }}
  }}
  return %sum, %most : i32, f32
}}"""


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 7), (1, 257), (41, 100)])
def test_parallel_loops_reduce(run, target, shape):
    x = np.random.default_rng(1).integers(-1000, -1, shape, np.int32)
    for sizes in ("?x?", f"{shape[0]}x{shape[1]}"):
        assert run(REDUCTION.format(shape=sizes), target, x) == [x.sum() + 7, x.max(initial=-1_000_000)]


def test_inner_loops_and_calls_stay_in_their_thread(run, target):
    helper = f"""func.func private @bump(%x: {ROWS}, %b: index) {{
      %one = arith.constant 1 : i32
      {forall("%j", 100, "", increment("%x[%b, %j]", ROWS))}
      return
    }}\n"""
    call = f"func.call @bump(%x, %i) : ({ROWS}, index) -> ()"
    own = f"""%b = arith.addi %i, %c0 : index
      %tile = memref.alloc() : memref<100xi32>
      {reverse_into(ROW, TILE, "")}
      {reverse_into(TILE, ROW, "")}
      memref.dealloc %tile : memref<100xi32>"""
    (x,) = run(helper + main(f"%x: {ROWS}", parallel(f"{call}\n{own}", "%c3"), call.replace("%i", "%c1")), target, X)
    np.testing.assert_array_equal(x, X + np.int32([[3], [4], [3]]))


def test_an_assert_in_a_loop_comes_back(run, target):
    body = '%ok = memref.load %x[%i] : memref<3xi1>\ncf.assert %ok, "all are set"'
    module = main("%x: memref<3xi1>", parallel(body, "%c3"))
    run.process(module, target, np.bool_([1, 1, 1]))
    assert "all are set" in run.error(module, target, np.bool_([1, 0, 1]))


@pytest.mark.parametrize(
    ("sizes", "mapping", "sm_90", "gfx942"),
    [
        ("8, 16", "thread y x", [16, 8, 1], [16, 8, 1]),
        ("3, 2", "warp 1 0", [192, 1, 1], [384, 1, 1]),
        ("2, 1", "warpgroup y x", [128, 2, 1], [256, 2, 1]),
        ("100, 2", "thread z x", [2, 1, 64], [2, 1, 100]),
        ("48, 48", "thread y x", [48, 21, 1], [48, 21, 1]),
    ],
)
def test_the_block_fits_the_loops_and_the_target(server, sizes, mapping, sm_90, gfx942):
    inner = forall("%i, %j", sizes, mapping, increment("%x[%b, %i, %j]", "memref<?x?x?xi32>"))
    module = main("%x: memref<?x?x?xi32>", forall("%b", 5, "block x", inner))
    results = Compiled(server, module, "-t", "sm_90", "-t", "gfx942").reply["results"]
    assert [list(result["kernels"][0]["blockSize"].values()) for result in results] == [sm_90, gfx942]
