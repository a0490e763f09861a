// RUN: kiln-opt %s --kiln-make-generic --kiln-check-shapes --kiln-simplify | FileCheck %s

// The second op needs no check of its own, and the size of its result is that of an argument.
// CHECK: %[[N:.*]] = tensor.dim %arg0
// CHECK: kiln.check %{{.*}} ["{{.*}}the shapes [", "] and [", "] do not match"](%[[N]], %{{.*}})
// CHECK-NOT: kiln.check
// CHECK: return %{{.*}}, %[[N]]
func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> (tensor<?xf32>, index) {
  %c0 = arith.constant 0 : index
  %0 = arith.addf %a, %b : tensor<?xf32>
  %1 = arith.mulf %b, %0 : tensor<?xf32>
  %n = tensor.dim %1, %c0 : tensor<?xf32>
  return %1, %n : tensor<?xf32>, index
}
