"""Each kind of op of linalg, tensor and shape computes what it should, on every device."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from running import from_bfloat16, to_bfloat16
from tensors import assert_same, numbers, reals, tensor


def test_convolution_and_pooling(run, target):
    module = """
    func.func @main(%x: tensor<?x11x10x3xf32>, %w: tensor<3x2x3x20xf32>, %o: tensor<?x5x8x20xf32>,
                    %p: tensor<?x2x4x20xf32>) -> (tensor<?x5x8x20xf32>, tensor<?x2x4x20xf32>) {
      %c = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
        ins(%x, %w : tensor<?x11x10x3xf32>, tensor<3x2x3x20xf32>)
          outs(%o : tensor<?x5x8x20xf32>) -> tensor<?x5x8x20xf32>
      %window = tensor.empty() : tensor<2x2xf32>
      %m = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
        ins(%c, %window : tensor<?x5x8x20xf32>, tensor<2x2xf32>) outs(%p : tensor<?x2x4x20xf32>) -> tensor<?x2x4x20xf32>
      return %c, %m : tensor<?x5x8x20xf32>, tensor<?x2x4x20xf32>
    }"""
    x, w, o, p = numbers(2, 11, 10, 3), numbers(3, 2, 3, 20), numbers(2, 5, 8, 20), numbers(2, 2, 4, 20)
    windows = sliding_window_view(x, (3, 3), (1, 2))[:, ::2, :, :, :, ::2]
    c = o + np.einsum("nhwcij,ijcf->nhwf", windows, w)
    assert_same(run(module, target, x, w, o, p), [c, np.maximum(p, c[:, :4].reshape(2, 2, 2, 4, 2, 20).max((2, 4)))])


def test_maps_that_are_no_permutations(run, target):
    module = """
    func.func @main(%a: tensor<7xf32>, %b: tensor<4xf32>, %full: tensor<10xf32>, %square: tensor<7x7xf32>,
                    %long: tensor<14xf32>) -> (tensor<10xf32>, tensor<7x7xf32>, tensor<14xf32>) {
      %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (i + j)>],
                           iterator_types = ["reduction", "reduction"]}
          ins(%a, %b : tensor<7xf32>, tensor<4xf32>) outs(%full : tensor<10xf32>) {
      ^bb0(%x: f32, %y: f32, %o: f32):
        %m = arith.mulf %x, %y : f32
        %s = arith.addf %o, %m : f32
        linalg.yield %s : f32
      } -> tensor<10xf32>
      %1 = linalg.generic {indexing_maps = [affine_map<(i) -> (6 - i)>, affine_map<(i) -> (i, i)>],
        iterator_types = ["parallel"]}
          ins(%a : tensor<7xf32>) outs(%square : tensor<7x7xf32>) {
      ^bb0(%x: f32, %o: f32):
        linalg.yield %x : f32
      } -> tensor<7x7xf32>
      %2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i mod 4)>,
        affine_map<(i) -> (i)>],
                           iterator_types = ["parallel"]}
          ins(%a, %b : tensor<7xf32>, tensor<4xf32>) outs(%long : tensor<14xf32>) {
      ^bb0(%x: f32, %y: f32, %o: f32):
        %s = arith.subf %x, %y : f32
        linalg.yield %s : f32
      } -> tensor<14xf32>
      return %0, %1, %2 : tensor<10xf32>, tensor<7x7xf32>, tensor<14xf32>
    }"""
    a, b, full, square = numbers(7), numbers(4), numbers(10), numbers(7, 7)
    diagonal = square.copy()
    np.fill_diagonal(diagonal, a[::-1])
    expected = [full + np.convolve(a, b), diagonal, a.repeat(2) - np.resize(b, 14)]
    assert_same(run(module, target, a, b, full, square, numbers(14)), expected)


def test_argmax_takes_the_first_of_equals(run, target):
    module = """
    func.func @main(%x: tensor<?x?xf32>, %v: tensor<?xf32>, %i: tensor<?xi32>) -> (tensor<?xf32>, tensor<?xi32>) {
      %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
        affine_map<(i, j) -> (i)>],
                             iterator_types = ["parallel", "reduction"]}
          ins(%x : tensor<?x?xf32>) outs(%v, %i : tensor<?xf32>, tensor<?xi32>) {
      ^bb0(%e: f32, %best: f32, %at: i32):
        %j = linalg.index 1 : index
        %k = arith.index_cast %j : index to i32
        %more = arith.cmpf ogt, %e, %best : f32
        %b = arith.select %more, %e, %best : f32
        %a = arith.select %more, %k, %at : i32
        linalg.yield %b, %a : f32, i32
      } -> (tensor<?xf32>, tensor<?xi32>)
      return %r#0, %r#1 : tensor<?xf32>, tensor<?xi32>
    }"""
    x = numbers(19, 70)
    outputs = run(module, target, x, np.full(19, -np.inf, np.float32), np.zeros(19, np.int32))
    assert_same(outputs, [x.max(1), x.argmax(1).astype(np.int32)])


@pytest.mark.parametrize(("shape", "axis"), [((3, 70001), 1), ((2500, 5), 0), ((9000, 3), 0), ((200_003,), 0)])
def test_long_reductions_are_split(run, target, shape, axis):
    stated = [None if each == axis else size for each, size in enumerate(shape)]
    kept = tensor([size for size in stated if size])
    module = f"""
    func.func @main(%x: {tensor(stated)}, %start: {kept}) -> ({kept}, {kept}) {{
      %sum = linalg.reduce {{ arith.addf }} ins(%x : {tensor(stated)}) outs(%start : {kept}) dimensions = [{axis}]
      %low = linalg.reduce {{ arith.minimumf }} ins(%x : {tensor(stated)}) outs(%start : {kept}) dimensions = [{axis}]
      %twice = arith.addf %sum, %sum : {kept}
      return %twice, %low : {kept}, {kept}
    }}"""
    x = numbers(*shape)
    start = np.full_like(x.sum(axis), 3)
    assert_same(run(module, target, x, start), [2 * (x.sum(axis) + 3), x.min(axis)])


def test_reductions_of_booleans_complex_numbers_and_narrow_floats(run, target):
    module = """
    func.func @main(%b: tensor<5x300xi1>, %c: tensor<5x300xcomplex<f32>>, %h: tensor<5x3000xf16>, %g: tensor<3000xbf16>)
        -> (tensor<5xi1>, tensor<300xcomplex<f32>>, tensor<5xf16>, tensor<bf16>) {
      %true = arith.constant dense<true> : tensor<5xi1>
      %one = arith.constant dense<(1.0, 0.0)> : tensor<300xcomplex<f32>>
      %zero = arith.constant dense<0.0> : tensor<5xf16>
      %none = arith.constant dense<0.0> : tensor<bf16>
      %0 = linalg.reduce { arith.andi } ins(%b : tensor<5x300xi1>) outs(%true : tensor<5xi1>) dimensions = [1]
      %1 = linalg.reduce { complex.mul } ins(%c : tensor<5x300xcomplex<f32>>)
        outs(%one : tensor<300xcomplex<f32>>) dimensions = [0]
      %2 = linalg.reduce { arith.addf } ins(%h : tensor<5x3000xf16>) outs(%zero : tensor<5xf16>) dimensions = [1]
      %3 = linalg.reduce { arith.addf } ins(%g : tensor<3000xbf16>) outs(%none : tensor<bf16>) dimensions = [0]
      return %0, %1, %2, %3 : tensor<5xi1>, tensor<300xcomplex<f32>>, tensor<5xf16>, tensor<bf16>
    }"""
    b = np.ones((5, 300), bool)
    b[1, 299] = b[3, 0] = False
    c = numbers(5, 300) + 1j * numbers(5, 300, seed=1)
    # Added up in their own types, these would stop growing at 2048 and 256.
    *outputs, total = run(module, target, b, c, np.ones((5, 3000), np.float16), to_bfloat16(np.ones(3000)))
    assert_same(outputs, [b.all(1), c.prod(0), np.full(5, 3000, np.float16)])
    assert from_bfloat16(total) == from_bfloat16(to_bfloat16(3000))


@pytest.mark.parametrize(("narrow", "wide"), [("int8", "int32"), ("float16", "float32"), ("float64", "float64")])
def test_batched_product_with_transposed_factors(run, target, narrow, wide):
    a, b, c = numbers(2, 300, 70, dtype=narrow), numbers(2, 67, 300, dtype=narrow), numbers(2, 70, 67, dtype=wide)
    left, right, out = tensor((2, None, 70), narrow), tensor((2, None, None), narrow), tensor((2, 70, None), wide)
    module = f"""
    func.func @main(%a: {left}, %b: {right}, %c: {out}) -> {out} {{
      %r = linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, k, m)>,
        affine_map<(b, m, n, k) -> (b, n, k)>,
                                                affine_map<(b, m, n, k) -> (b, m, n)>]
        ins(%a, %b : {left}, {right}) outs(%c : {out}) -> {out}
      return %r : {out}
    }}"""
    assert_same(run(module, target, a, b, c), [c + np.einsum("bkm,bnk->bmn", a.astype(wide), b.astype(wide))])


def test_softmax_follows_ieee_rules(run, target):
    module = """
    func.func @main(%x: tensor<?x100xf32>) -> (tensor<?x100xf32>, tensor<?x100xf32>) {
      %rows = linalg.softmax dimension(1) ins(%x : tensor<?x100xf32>) outs(%x : tensor<?x100xf32>) -> tensor<?x100xf32>
      %columns = linalg.softmax dimension(0) ins(%x : tensor<?x100xf32>)
        outs(%x : tensor<?x100xf32>) -> tensor<?x100xf32>
      return %rows, %columns : tensor<?x100xf32>, tensor<?x100xf32>
    }"""
    x = 30 * reals(41, 100)
    x[1, 2], x[3, 4], x[5, 6] = np.nan, np.inf, -np.inf
    with np.errstate(all="ignore"):
        powers = [np.exp(x - x.max(axis, keepdims=True)) for axis in (1, 0)]
    expected = [each / each.sum(axis, keepdims=True) for each, axis in zip(powers, (1, 0), strict=True)]
    assert_same(run(module, target, x), expected, 1e-6)


def test_gather_scatter_pack_and_unpack(run, target):
    module = """
    func.func @main(%x: tensor<5x7xf32>, %at: tensor<3x1xi32>)
        -> (tensor<3x7xf32>, tensor<5x7xf32>, tensor<2x3x4x2xf32>, tensor<5x7xf32>) {
      %rows = tensor.gather %x[%at] gather_dims([0]) : (tensor<5x7xf32>, tensor<3x1xi32>) -> tensor<3x7xf32>
      %negated = arith.negf %rows : tensor<3x7xf32>
      %put = tensor.scatter %negated into %x[%at] scatter_dims([0]) unique
        : (tensor<3x7xf32>, tensor<5x7xf32>, tensor<3x1xi32>) -> tensor<5x7xf32>
      %nine = arith.constant 9.0 : f32
      %e = tensor.empty() : tensor<2x3x4x2xf32>
      %packed = linalg.pack %x padding_value(%nine : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
        inner_tiles = [4, 2] into %e : tensor<5x7xf32> -> tensor<2x3x4x2xf32>
      %square = arith.mulf %packed, %packed : tensor<2x3x4x2xf32>
      %back = linalg.unpack %square outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %x
        : tensor<2x3x4x2xf32> -> tensor<5x7xf32>
      return %rows, %put, %packed, %back : tensor<3x7xf32>, tensor<5x7xf32>, tensor<2x3x4x2xf32>, tensor<5x7xf32>
    }"""
    x, at = numbers(5, 7), np.int32([[4], [0], [2]])
    put = x.copy()
    put[::2] *= -1
    packed = np.pad(x, [(0, 1), (0, 1)], constant_values=9).reshape(3, 2, 2, 4).transpose(2, 0, 3, 1)
    assert_same(run(module, target, x, at), [x[at[:, 0]], put, packed, x * x])


def test_constants_resources_and_generated_tensors(run, target):
    table = np.arange(40, dtype=np.float32)
    module = f"""
    func.func @main(%n: index, %v: i16)
      -> (tensor<40xf32>, tensor<3xi1>, tensor<?xi16>, tensor<?x2xindex>, tensor<40xi32>) {{
      %a = arith.constant dense_resource<weights> : tensor<40xf32>
      %b = arith.constant dense<{table[::-1].tolist()}> : tensor<40xf32>
      %d = arith.subf %a, %b : tensor<40xf32>
      %flags = arith.constant dense<[true, false, true]> : tensor<3xi1>
      %splat = tensor.splat %v[%n] : tensor<?xi16>
      %made = tensor.generate %n {{
      ^bb0(%i: index, %j: index):
        %k = affine.apply affine_map<(i, j)[n] -> (i * 10 + j + n)>(%i, %j)[%n]
        tensor.yield %k : index
      }} : tensor<?x2xindex>
      %bits = tensor.bitcast %d : tensor<40xf32> to tensor<40xi32>
      return %d, %flags, %splat, %made, %bits
        : tensor<40xf32>, tensor<3xi1>, tensor<?xi16>, tensor<?x2xindex>, tensor<40xi32>
    }}
    {{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{table.tobytes().hex()}" }} }} #-}}"""
    d = table - table[::-1]
    expected = [
        d,
        [True, False, True],
        np.full(3, -7, np.int16),
        np.int64([[3, 4], [13, 14], [23, 24]]),
        d.view(np.int32),
    ]
    assert_same(run(module, target, np.int64(3), np.int16(-7)), expected)


def test_many_inputs_are_joined_and_summed(run, target):
    count = 70
    names = [f"%a{index}" for index in range(count)]
    sums = [f"%s{n} = arith.addf {f'%s{n - 1}' if n > 1 else '%a0'}, %a{n} : tensor<3xf32>" for n in range(1, count)]
    module = f"""
    func.func @main({", ".join(f"{name}: tensor<3xf32>" for name in names)}) -> (tensor<210xf32>, tensor<3xf32>) {{
      %r = tensor.concat dim(0) {", ".join(names)} : ({", ".join(["tensor<3xf32>"] * count)}) -> tensor<210xf32>
      {" ".join(sums)}
      return %r, %s{count - 1} : tensor<210xf32>, tensor<3xf32>
    }}"""
    inputs = [numbers(3, seed=seed) for seed in range(count)]
    assert_same(run(module, target, *inputs), [np.concatenate(inputs), sum(inputs)])


SHAPES = """
func.func @main(%a: tensor<*xf32>, %b: tensor<?x?xf32>) -> (tensor<?xindex>, index, tensor<*xf32>, tensor<?x?xf32>) {
  %sa = shape.shape_of %a : tensor<*xf32> -> tensor<?xindex>
  %sb = shape.shape_of %b : tensor<?x?xf32> -> tensor<2xindex>
  %w = shape.cstr_broadcastable %sa, %sb : tensor<?xindex>, tensor<2xindex>
  %joined = shape.assuming %w -> tensor<?xindex> {
    %j = shape.broadcast %sa, %sb : tensor<?xindex>, tensor<2xindex> -> tensor<?xindex>
    shape.assuming_yield %j : tensor<?xindex>
  }
  %n = shape.num_elements %sa : tensor<?xindex> -> index
  %one = tensor.from_elements %n : tensor<1xindex>
  %flat = tensor.reshape %a(%one) : (tensor<*xf32>, tensor<1xindex>) -> tensor<?xf32>
  %negated = arith.negf %flat : tensor<?xf32>
  %back = tensor.reshape %negated(%sa) : (tensor<?xf32>, tensor<?xindex>) -> tensor<*xf32>
  %own = shape.shape_of %b : tensor<?x?xf32> -> !shape.shape
  %c0 = shape.const_size 0
  %c1 = shape.const_size 1
  %rows = shape.get_extent %own, %c0 : !shape.shape, !shape.size -> !shape.size
  %columns = shape.get_extent %own, %c1 : !shape.shape, !shape.size -> !shape.size
  %swapped = shape.from_extents %columns, %rows : !shape.size, !shape.size
  %extents = shape.to_extent_tensor %swapped : !shape.shape -> tensor<2xindex>
  %turned = tensor.reshape %b(%extents) : (tensor<?x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %joined, %n, %back, %turned : tensor<?xindex>, index, tensor<*xf32>, tensor<?x?xf32>
}"""


def test_shape_dialect(run, target):
    a, b = numbers(4, 1, 3), numbers(2, 3)
    assert_same(run(SHAPES, target, a, b), [np.int64([4, 2, 3]), np.int64(12), -a, b.reshape(3, 2)])
    assert "line 5: the shapes [5] and [2, 3] cannot be broadcast together" in run.error(SHAPES, target, numbers(5), b)


UNRANKED = """
func.func @main(%a: tensor<*xf32>, %b: tensor<*xf32>, %c: tensor<*xf32>) -> tensor<*xf32> {
  %s = arith.mulf %a, %b : tensor<*xf32>
  %d = tosa.sub %s, %c : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  %r = math.absf %d : tensor<*xf32>
  return %r : tensor<*xf32>
}"""


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((), ()),
        ((3, 5), ()),
        ((3, 8), (3, 8)),
        ((2, 1, 0), (3, 1)),
        ((7, 1), (1, 8)),
        ((2, 3, 1, 1, 2, 2, 5), (2, 3, 1, 1, 5)),
    ],
)
def test_unranked_tensors_broadcast(run, target, first, second):
    a, b, c = numbers(*first), numbers(*first, seed=1), numbers(*second)
    assert_same(run(UNRANKED, target, a, b, c), [abs(a * b - c)])


def test_unranked_tensors_are_checked(run):
    message = run.error(UNRANKED, "native", numbers(4), numbers(1), numbers(4))
    assert "line 3: the shapes [4] and [1] do not match" in message
    a, c = numbers(2, 1, 2), numbers(2, 1)
    message = run.error(UNRANKED, "native", a, a, c, flags=["--max-rank", "2"])
    assert "needs the rank 3, which exceeds the limit of 2; raise --max-rank" in message


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("arith.addf %a, %b : !t", "the shapes [2, 3] and [4, 3] do not match"),
        ("linalg.matmul ins(%a, %b : !t, !t) outs(%a : !t) -> !t", "the shapes [2, 3] and [4, 3] do not match"),
        (
            "tensor.concat dim(1) %a, %b : (!t, !t) -> !t",
            "the shapes [2, 3] and [4, 3] cannot be joined along dimension 1",
        ),
        (
            "tensor.extract_slice %a[1, 0] [%n, %n] [1, 1] : !t to !t",
            "a slice of the shape [3, 3] at [1, 0] does not lie within [2, 3]",
        ),
        ("tensor.reshape %a(%s) : (!t, tensor<2xindex>) -> !t", "the shape [2, 3] cannot become [3, 3]"),
        (
            "linalg.conv_2d ins(%b, %a : !t, !t) outs(%a : !t) -> !t",
            "has the shape [4, 3], but the op reaches over [3, 5]",
        ),
    ],
)
def test_wrong_shapes_end_the_call(run, op, message):
    module = f"""!t = tensor<?x?xf32>
    func.func @main(%a: !t, %b: !t, %n: index) -> !t {{
      %s = tensor.from_elements %n, %n : tensor<2xindex>
      %r = {op}
      return %r : !t
    }}"""
    error = run.error(module, "native", numbers(2, 3), numbers(4, 3), np.int64(3))
    assert "line 4: " in error
    assert message in error


def test_more_than_two_billion_elements(run):
    module = """
    func.func @main(%a: tensor<?xi8>, %b: tensor<?xi8>, %rows: tensor<3xindex>) -> tensor<3x?xi8> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = tensor.dim %a, %c0 : tensor<?xi8>
      %n = tensor.dim %b, %c0 : tensor<?xi8>
      %e = tensor.empty(%m, %n) : tensor<?x?xi8>
      %all = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (i, j)>],
                             iterator_types = ["parallel", "parallel"]} ins(%a, %b : tensor<?xi8>, tensor<?xi8>)
                               outs(%e : tensor<?x?xi8>) {
      ^bb0(%x: i8, %y: i8, %o: i8):
        %s = arith.addi %x, %y : i8
        linalg.yield %s : i8
      } -> tensor<?x?xi8>
      %some = tensor.empty(%n) : tensor<3x?xi8>
      %c3 = arith.constant 3 : index
      // The loop keeps the whole tensor in memory.
      %r = scf.for %k = %c0 to %c3 step %c1 iter_args(%o = %some) -> tensor<3x?xi8> {
        %i = tensor.extract %rows[%k] : tensor<3xindex>
        %row = tensor.extract_slice %all[%i, 0] [1, %n] [1, 1] : tensor<?x?xi8> to tensor<?xi8>
        %next = tensor.insert_slice %row into %o[%k, 0] [1, %n] [1, 1] : tensor<?xi8> into tensor<3x?xi8>
        scf.yield %next : tensor<3x?xi8>
      }
      return %r : tensor<3x?xi8>
    }"""
    a, b = numbers(46_500, dtype="int8"), numbers(46_499, dtype="int8")
    rows = np.int64([0, 2**31 // b.size, a.size - 1])
    assert a.size * b.size > 2**31
    assert_same(run(module, "native", a, b, rows), [a[rows, None] + b])


def test_resources_of_booleans_and_complex_numbers(run, target):
    mask, z = numbers(70) > 0, np.complex64([1 + 2j, -3j])
    module = f"""
    func.func @main(%x: tensor<70xf32>) -> (tensor<70xf32>, tensor<2xcomplex<f32>>) {{
      %mask = arith.constant dense_resource<mask> : tensor<70xi1>
      %z = arith.constant dense_resource<z> : tensor<2xcomplex<f32>>
      %n = arith.negf %x : tensor<70xf32>
      %r = arith.select %mask, %x, %n : tensor<70xi1>, tensor<70xf32>
      return %r, %z : tensor<70xf32>, tensor<2xcomplex<f32>>
    }}
    {{-# dialect_resources: {{ builtin: {{
      mask: "0x01000000{mask.tobytes().hex()}", z: "0x04000000{z.tobytes().hex()}" }} }} #-}}"""
    assert_same(run(module, target, numbers(70)), [abs(numbers(70)), z])
