// RUN: kiln-opt %s --kiln-free-buffers | FileCheck %s

// CHECK: scf.for {{.*}} iter_args(%[[OLD:.*]] = %
// CHECK: %[[STEP:.*]] = memref.alloc
// CHECK: memref.copy %[[OLD]], %[[STEP]]
// CHECK: scf.if
// CHECK-NEXT: memref.dealloc %[[OLD]]
// CHECK: memref.copy %[[STEP]]
// CHECK-NEXT: memref.dealloc %[[STEP]]
// CHECK-NOT: memref.dealloc
func.func @f(%x: memref<4xf32>, %n: index) -> memref<4xf32> {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%old = %x) -> memref<4xf32> {
    %step = memref.alloc() {kiln.temporary} : memref<4xf32>
    memref.copy %old, %step : memref<4xf32> to memref<4xf32>
    %new = memref.alloc() {kiln.temporary} : memref<4xf32>
    memref.copy %step, %new : memref<4xf32> to memref<4xf32>
    scf.yield %new : memref<4xf32>
  }
  return %r : memref<4xf32>
}
