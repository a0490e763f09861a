// RUN: kiln-opt %s --kiln-make-generic --kiln-sink-views | FileCheck %s

// CHECK-NOT: tensor.extract_slice
// CHECK: scf.if
// CHECK: tensor.extract_slice
// CHECK: arith.negf
func.func @f(%x: tensor<8xf32>, %y: tensor<4xf32>, %c: i1) -> tensor<4xf32> {
  %half = tensor.extract_slice %x[0] [4] [2] : tensor<8xf32> to tensor<4xf32>
  %r = scf.if %c -> tensor<4xf32> {
    %0 = arith.negf %half : tensor<4xf32>
    scf.yield %0 : tensor<4xf32>
  } else {
    scf.yield %y : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
