// RUN: kiln-opt %s --kiln-set-target=target=sm_90 --kiln-lower-to-nvvm | FileCheck %s
// RUN: kiln-opt %s --kiln-set-target=target=sm_90 --kiln-lower-to-nvvm=bare-pointers | FileCheck %s --check-prefix=BARE

gpu.module @m {
  // CHECK: llvm.func @k(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr, %{{.*}}: i64, %{{.*}}: i64, %{{.*}}: i64)
  // CHECK-SAME: nvvm.kernel, nvvm.reqntid = array<i32: 128, 1, 1>
  // BARE: llvm.func @k(%arg0: !llvm.ptr)
  // CHECK: nvvm.read.ptx.sreg.tid.x
  // CHECK: llvm.call @__nv_tanhf
  // CHECK: llvm.intr.sqrt
  gpu.func @k(%x: memref<128xf32>) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %i = gpu.thread_id x
    %v = memref.load %x[%i] : memref<128xf32>
    %t = math.tanh %v : f32
    %y = math.sqrt %t : f32
    memref.store %y, %x[%i] : memref<128xf32>
    gpu.return
  }
}
