// Each StableHLO op that takes any element and is not elementwise. Whoever reads this defines `!e` in front of it.
!s = tensor<!e>
!v = tensor<4x!e>
!m = tensor<4x4x!e>
!d = tensor<?x!e>
!image = tensor<1x4x1x!e>
!n = tensor<1xi32>

func.func @make(%d: !d) -> (tensor<0x!e>, !v, !d, !d) {
  %0 = stablehlo.constant dense<> : tensor<0x!e>
  %1 = stablehlo.iota dim = 0 : !v
  %size = stablehlo.get_dimension_size %d, dim = 0 : (!d) -> tensor<i32>
  %n = stablehlo.reshape %size : (tensor<i32>) -> !n
  %2 = stablehlo.dynamic_iota %n, dim = 0 : (!n) -> !d
  %3 = stablehlo.bitcast_convert %d : (!d) -> !d
  return %0, %1, %2, %3 : tensor<0x!e>, !v, !d, !d
}

func.func @move(%s: !s, %v: !v, %n: !n) -> (tensor<8x4x!e>, tensor<9x!e>, !d, !d) {
  %0 = stablehlo.broadcast %v, sizes = [4] : (!v) -> !m
  %1 = stablehlo.broadcast_in_dim %v, dims = [0] : (!v) -> !m
  %2 = stablehlo.transpose %0, dims = [1, 0] : (!m) -> !m
  %3 = stablehlo.reverse %1, dims = [0] : !m
  %4 = stablehlo.concatenate %2, %3, dim = 0 : (!m, !m) -> tensor<8x4x!e>
  %5 = stablehlo.pad %v, %s, low = [3], high = [-1], interior = [1] : (!v, !s) -> tensor<9x!e>
  %6 = stablehlo.dynamic_broadcast_in_dim %s, %n, dims = [] : (!s, !n) -> !d
  %7 = stablehlo.dynamic_reshape %6, %n : (!d, !n) -> !d
  %8 = stablehlo.dynamic_pad %v, %s, %n, %n, %n : (!v, !s, !n, !n, !n) -> !d
  return %4, %5, %7, %8 : tensor<8x4x!e>, tensor<9x!e>, !d, !d
}

func.func @slices(%v: !v, %n: !n, %i: tensor<ui8>, %at: tensor<4x1xi32>) -> (!d, !v, !v) {
  %0 = stablehlo.real_dynamic_slice %v, %n, %n, %n : (!v, !n, !n, !n) -> !d
  %1 = stablehlo.slice %v [1:4:2] : (!v) -> tensor<2x!e>
  %2 = stablehlo.dynamic_slice %1, %i, sizes = [1] : (tensor<2x!e>, tensor<ui8>) -> tensor<1x!e>
  %3 = stablehlo.dynamic_update_slice %v, %2, %i : (!v, tensor<1x!e>, tensor<ui8>) -> !v
  %4 = "stablehlo.gather"(%v, %at) <{slice_sizes = array<i64: 1>, dimension_numbers =
      #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}>
    : (!v, tensor<4x1xi32>) -> !v
  %5 = "stablehlo.dynamic_gather"(%4, %at, %n) <{dimension_numbers =
      #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}>
    : (!v, tensor<4x1xi32>, !n) -> !v
  %6 = "stablehlo.scatter"(%v, %at, %5) <{scatter_dimension_numbers =
      #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.maximum %a, %b : !s
    stablehlo.return %r : !s
  }) : (!v, tensor<4x1xi32>, !v) -> !v
  return %0, %3, %6 : !d, !v, !v
}

func.func @combine(%s: !s, %v: !v) -> (!s, !v, !v) {
  %0 = stablehlo.reduce(%v init: %s) applies stablehlo.multiply across dimensions = [0] : (!v, !s) -> !s
  %1 = "stablehlo.reduce_window"(%v, %s) <{window_dimensions = array<i64: 3>}> ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.add %a, %b : !s
    stablehlo.return %r : !s
  }) : (!v, !s) -> tensor<2x!e>
  %2 = "stablehlo.select_and_scatter"(%v, %1, %s) <{window_dimensions = array<i64: 3>}> ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.compare GE, %a, %b : (!s, !s) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }, {
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.add %a, %b : !s
    stablehlo.return %r : !s
  }) : (!v, tensor<2x!e>, !s) -> !v
  %3 = "stablehlo.sort"(%v) ({
  ^bb0(%a: !s, %b: !s):
    %r = stablehlo.compare LT, %a, %b : (!s, !s) -> tensor<i1>
    stablehlo.return %r : tensor<i1>
  }) : (!v) -> !v
  %4 = "stablehlo.map"(%3) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: !s):
    %r = stablehlo.minimum %a, %s : !s
    stablehlo.return %r : !s
  }) : (!v) -> !v
  return %0, %2, %4 : !s, !v, !v
}

func.func @products(%m: !m, %v: !v, %x: !image, %k: tensor<2x1x1x!e>, %edges: tensor<1x2xi32>) -> (!s, tensor<1x?x1x!e>) {
  %0 = stablehlo.dot %m, %v, precision = [DEFAULT, HIGHEST] : (!m, !v) -> !v
  %1 = stablehlo.dot_general %0, %v, contracting_dims = [0] x [0] : (!v, !v) -> !s
  %2 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 0]], reverse = [true]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (!image, tensor<2x1x1x!e>) -> !image
  %3 = "stablehlo.dynamic_conv"(%2, %k, %edges) <{dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
      batch_group_count = 1 : i64, feature_group_count = 1 : i64}>
    : (!image, tensor<2x1x1x!e>, tensor<1x2xi32>) -> tensor<1x?x1x!e>
  return %1, %3 : !s, tensor<1x?x1x!e>
}

func.func private @double(%v: !v) -> !v {
  %0 = stablehlo.add %v, %v : !v
  return %0 : !v
}

func.func @control(%pair: tuple<!v, tensor<i1>>, %i: tensor<i32>) -> tuple<!v> {
  %v = stablehlo.get_tuple_element %pair[0] : (tuple<!v, tensor<i1>>) -> !v
  %c = stablehlo.get_tuple_element %pair[1] : (tuple<!v, tensor<i1>>) -> tensor<i1>
  %0:2 = stablehlo.while(%x = %v, %go = %c) : !v, tensor<i1> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %y = stablehlo.composite "my.double" %x {decomposition = @double, version = 1 : i32} : (!v) -> !v
    %stop = stablehlo.not %go : tensor<i1>
    stablehlo.return %y, %stop : !v, tensor<i1>
  }
  %1 = "stablehlo.if"(%c) ({ stablehlo.return %0#0 : !v }, { stablehlo.return %v : !v }) : (tensor<i1>) -> !v
  %2 = "stablehlo.case"(%i) ({ stablehlo.return %v : !v }, { stablehlo.return %1 : !v }) : (tensor<i32>) -> !v
  %3 = stablehlo.optimization_barrier %2 : !v
  %4 = stablehlo.custom_call @Sharding(%3) {mhlo.sharding = "{replicated}"} : (!v) -> !v
  %5 = stablehlo.tuple %4 : tuple<!v>
  return %5 : tuple<!v>
}
