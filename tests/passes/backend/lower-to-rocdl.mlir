// RUN: kiln-opt %s --kiln-set-target=target=gfx942 --kiln-lower-to-rocdl | FileCheck %s

gpu.module @m {
  // CHECK-LABEL: llvm.func @known
  // CHECK-SAME: rocdl.flat_work_group_size = "512,512"
  // CHECK: rocdl.workitem.id.x
  // CHECK: llvm.call @__ocml_tanh_f32
  gpu.func @known(%x: memref<?xf32>) kernel attributes {known_block_size = array<i32: 256, 2, 1>} {
    %i = gpu.thread_id x
    %v = memref.load %x[%i] : memref<?xf32>
    %y = math.tanh %v : f32
    memref.store %y, %x[%i] : memref<?xf32>
    gpu.return
  }
  // CHECK-LABEL: llvm.func @any
  // CHECK-SAME: rocdl.max_flat_work_group_size = 1024
  gpu.func @any() kernel { gpu.return }
}
