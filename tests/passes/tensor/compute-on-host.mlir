// RUN: kiln-opt %s --kiln-make-generic --kiln-compute-on-host --kiln-simplify | FileCheck %s

// CHECK-LABEL: @counter
// CHECK: scf.while ({{.*}}) : (i32) -> i32
// CHECK-NOT: tensor
// CHECK: return
func.func @counter(%end: i32) -> i32 {
  %one = arith.constant dense<1> : tensor<i32>
  %limit = tensor.from_elements %end : tensor<i32>
  %r = scf.while (%i = %one) : (tensor<i32>) -> tensor<i32> {
    %less = arith.cmpi slt, %i, %limit : tensor<i32>
    %go = tensor.extract %less[] : tensor<i1>
    scf.condition(%go) %i : tensor<i32>
  } do {
  ^bb0(%i: tensor<i32>):
    %next = arith.addi %i, %i : tensor<i32>
    scf.yield %next : tensor<i32>
  }
  %v = tensor.extract %r[] : tensor<i32>
  return %v : i32
}

// CHECK-LABEL: @on_the_device
// CHECK: linalg.generic
// CHECK: tensor.extract
func.func @on_the_device(%x: tensor<i32>) -> i32 {
  %0 = arith.addi %x, %x : tensor<i32>
  %v = tensor.extract %0[] : tensor<i32>
  return %v : i32
}
