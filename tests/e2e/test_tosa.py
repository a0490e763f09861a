"""TOSA programs compute what NumPy does, on every device."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tensors import assert_same, numbers, reals

ZERO = '%zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>'


def test_small_network(run, target):
    module = f"""
    func.func @main(%x: tensor<?x8x8x3xf32>, %w: tensor<6x3x3x3xf32>, %bias: tensor<6xf32>, %dense: tensor<1x96x10xf32>)
        -> (tensor<1x?x10xf32>, tensor<1x?xi32>) {{
      {ZERO}
      %c = tosa.conv2d %x, %w, %bias, %zero, %zero
        {{acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}}
        : (tensor<?x8x8x3xf32>, tensor<6x3x3x3xf32>, tensor<6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x8x8x6xf32>
      %r = tosa.clamp %c {{min_val = 0.0 : f32, max_val = 60.0 : f32}} : (tensor<?x8x8x6xf32>) -> tensor<?x8x8x6xf32>
      %p = tosa.avg_pool2d %r, %zero, %zero
        {{acc_type = f32, kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}}
        : (tensor<?x8x8x6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x4x4x6xf32>
      %shape = tosa.const_shape {{values = dense<[1, -1, 96]> : tensor<3xindex>}} : () -> !tosa.shape<3>
      %f = tosa.reshape %p, %shape : (tensor<?x4x4x6xf32>, !tosa.shape<3>) -> tensor<1x?x96xf32>
      %m = tosa.matmul %f, %dense, %zero, %zero
        : (tensor<1x?x96xf32>, tensor<1x96x10xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x?x10xf32>
      %best = tosa.argmax %m {{axis = 2 : i32}} : (tensor<1x?x10xf32>) -> tensor<1x?xi32>
      return %m, %best : tensor<1x?x10xf32>, tensor<1x?xi32>
    }}"""
    x, w, bias, dense = numbers(5, 8, 8, 3), numbers(6, 3, 3, 3), numbers(6), numbers(1, 96, 10)
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    c = np.clip(np.einsum("nhwcij,fijc->nhwf", windows, w) + bias, 0, 60)
    m = c.reshape(5, 4, 2, 4, 2, 6).mean((2, 4)).reshape(1, 5, 96) @ dense
    assert_same(run(module, target, x, w, bias, dense), [m, m.argmax(2).astype(np.int32)])


SOFTMAX = """
func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %max = tosa.reduce_max %x {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<?x1xf32>
  %d = tosa.sub %x, %max : (tensor<?x?xf32>, tensor<?x1xf32>) -> tensor<?x?xf32>
  %e = tosa.exp %d : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %sum = tosa.reduce_sum %e {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<?x1xf32>
  %inverse = tosa.reciprocal %sum : (tensor<?x1xf32>) -> tensor<?x1xf32>
  %r = tosa.mul %e, %inverse, %shift : (tensor<?x?xf32>, tensor<?x1xf32>, tensor<1xi8>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}"""


def test_softmax(run, target):
    x = reals(5, 300)
    e = np.exp(x - x.max(1, keepdims=True))
    assert_same(run(SOFTMAX, target, x), [e / e.sum(1, keepdims=True)], 1e-6)


@pytest.mark.parametrize(
    "shapes", [[(5, 8), (5, 8), (5, 8)], [(5, 1), (1, 8), (5, 8)], [(1, 1), (3, 1), (1, 7)], [(0, 1), (1, 4), (1, 1)]]
)
def test_sizes_of_one_broadcast_at_run_time(run, target, shapes):
    module = """
    func.func @main(%c: tensor<?x?xi1>, %a: tensor<?x?xi32>, %b: tensor<?x?xi32>) -> tensor<?x?xi32> {
      %d = tosa.maximum %a, %b : (tensor<?x?xi32>, tensor<?x?xi32>) -> tensor<*xi32>
      %r = tosa.select %c, %d, %b : (tensor<?x?xi1>, tensor<*xi32>, tensor<?x?xi32>) -> tensor<?x?xi32>
      return %r : tensor<?x?xi32>
    }"""
    c, a, b = (numbers(*shape, dtype="int32", seed=seed) for seed, shape in enumerate(shapes))
    assert_same(run(module, target, c > 0, a, b), [np.where(c > 0, np.maximum(a, b), b)])


def test_data_movement(run, target):
    module = f"""
    func.func @main(%x: tensor<2x3x4xf32>, %at: tensor<2x2xi32>)
        -> (tensor<4x4x6xf32>, tensor<2x2x4xf32>, tensor<2x3x4xf32>, tensor<1x2x5xf32>) {{
      {ZERO}
      %t = tosa.transpose %x {{perms = array<i32: 2, 0, 1>}} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
      %v = tosa.reverse %t {{axis = 2 : i32}} : (tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
      %times = tosa.const_shape {{values = dense<[1, 2, 2]> : tensor<3xindex>}} : () -> !tosa.shape<3>
      %tiled = tosa.tile %v, %times : (tensor<4x2x3xf32>, !tosa.shape<3>) -> tensor<4x4x6xf32>
      %g = tosa.gather %x, %at : (tensor<2x3x4xf32>, tensor<2x2xi32>) -> tensor<2x2x4xf32>
      %n = tosa.negate %g, %zero, %zero : (tensor<2x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x2x4xf32>
      %put = tosa.scatter %x, %at, %n : (tensor<2x3x4xf32>, tensor<2x2xi32>, tensor<2x2x4xf32>) -> tensor<2x3x4xf32>
      %start = tosa.const_shape {{values = dense<[1, 0, 2]> : tensor<3xindex>}} : () -> !tosa.shape<3>
      %s = tosa.slice %x, %start, %times : (tensor<2x3x4xf32>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<1x2x2xf32>
      %padding = tosa.const_shape {{values = dense<[0, 0, 0, 0, 1, 0]> : tensor<6xindex>}} : () -> !tosa.shape<6>
      %p = tosa.pad %s, %padding, %zero : (tensor<1x2x2xf32>, !tosa.shape<6>, tensor<1xf32>) -> tensor<1x2x3xf32>
      %c = tosa.concat %p, %s {{axis = 2 : i32}} : (tensor<1x2x3xf32>, tensor<1x2x2xf32>) -> tensor<1x2x5xf32>
      return %tiled, %g, %put, %c : tensor<4x4x6xf32>, tensor<2x2x4xf32>, tensor<2x3x4xf32>, tensor<1x2x5xf32>
    }}"""
    x, at = numbers(2, 3, 4), np.int32([[2, 0], [1, 2]])
    where, put, s = (np.arange(2)[:, None], at), x.copy(), x[1:, :2, 2:]
    put[where] *= -1
    joined = np.concatenate([np.zeros((1, 2, 1), np.float32), s, s], 2)
    assert_same(
        run(module, target, x, at), [np.tile(x.transpose(2, 0, 1)[..., ::-1], (1, 2, 2)), x[where], put, joined]
    )


def test_unsigned_numbers_and_rescaling(run, target):
    module = """
    func.func @main(%x: tensor<5xui8>) -> (tensor<5xf32>, tensor<5xi8>, tensor<5xui8>) {
      %f = tosa.cast %x : (tensor<5xui8>) -> tensor<5xf32>
      %half = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
      %shift = "tosa.const"() <{values = dense<31> : tensor<1xi8>}> : () -> tensor<1xi8>
      %from = "tosa.const"() <{values = dense<0> : tensor<1xui8>}> : () -> tensor<1xui8>
      %to = "tosa.const"() <{values = dense<-10> : tensor<1xi8>}> : () -> tensor<1xi8>
      %q = tosa.rescale %x, %half, %shift, %from, %to
        {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false,
          input_unsigned = true, output_unsigned = false}
        : (tensor<5xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<5xi8>
      %c = "tosa.const"() <{values = dense<[1, 2, 3, 200, 255]> : tensor<5xui8>}> : () -> tensor<5xui8>
      return %f, %q, %c : tensor<5xf32>, tensor<5xi8>, tensor<5xui8>
    }"""
    x = np.uint8([0, 3, 128, 200, 255])
    assert_same(
        run(module, target, x), [x.astype(np.float32), np.int8([-10, -8, 54, 90, 118]), np.uint8([1, 2, 3, 200, 255])]
    )


COUNTED_LOOP = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %r:2 = tosa.while_loop (%i = %zero, %y = %x) : (tensor<i32>, tensor<4xf32>) -> (tensor<i32>, tensor<4xf32>) {
    %end = "tosa.const"() <{values = dense<5> : tensor<i32>}> : () -> tensor<i32>
    %go = tosa.greater %end, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %go : tensor<i1>
  } do {
  ^bb0(%i: tensor<i32>, %y: tensor<4xf32>):
    %one = "tosa.const"() <{values = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %j = tosa.add %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %z = tosa.add %y, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    tosa.yield %j, %z : tensor<i32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}"""


def test_counted_loop(run, target):
    assert_same(run(COUNTED_LOOP, target, numbers(4)), [32 * numbers(4)])
