// RUN: kiln-opt %s --kiln-set-target=target=sm_90 --kiln-make-generic --kiln-fusion --kiln-bufferize | FileCheck %s

// CHECK-LABEL: @no_copy
// CHECK-NOT: memref.copy
// CHECK: memref.alloc() {{.*}} kiln.reuse = array<i64: 0>
// CHECK-NOT: memref.copy
// CHECK: memref.reinterpret_cast
func.func @no_copy(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %0 = linalg.exp ins(%x : tensor<2x3xf32>) outs(%x : tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = tensor.collapse_shape %0 [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  return %1 : tensor<6xf32>
}

// CHECK-LABEL: @input_is_kept
// CHECK: memref.copy %arg0, %[[COPY:.*]] : memref
// CHECK: kiln.fusion {{.*}} outs(%[[COPY]] :
func.func @input_is_kept(%x: tensor<6xf32>, %y: tensor<2xf32>) -> tensor<6xf32> {
  %0 = tensor.insert_slice %y into %x[1] [2] [1] : tensor<2xf32> into tensor<6xf32>
  return %0 : tensor<6xf32>
}
