// RUN: kiln-opt %s --kiln-vulkan-guard-loops=number=7 | FileCheck %s

module attributes {kiln.target = "vulkan", kiln.vulkan_env = "max_loop_iterations: 100"} {
  gpu.module @m {
    // CHECK-LABEL: @short() attributes {gpu.kernel}
    func.func @short() attributes {gpu.kernel} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %n = arith.constant 98 : i32
      scf.for %i = %0 to %n step %1 : i32 {}
      return
    }

    // CHECK-LABEL: @nested(%{{.*}}: memref<?xi32> {kiln.role = "status"}) attributes {gpu.kernel, kiln.guarded}
    // CHECK: scf.if
    // CHECK: memref.store %c7_i32
    func.func @nested() attributes {gpu.kernel} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %n = arith.constant 9 : i32
      scf.for %i = %0 to %n step %1 : i32 {
        scf.for %j = %0 to %n step %1 : i32 {}
      }
      return
    }
  }
}
