gpu.module @m {
  gpu.func @square(%x: memref<?xf16>, %y: memref<?xf32>) kernel {
    %i = rocdl.workitem.id.x : i32
    %a = amdgpu.raw_buffer_load {boundsCheck = true} %x[%i] : memref<?xf16>, i32 -> vector<4xf16>
    amdgpu.lds_barrier
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %c = amdgpu.mfma 16x16x16 %a * %a + %zero blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
    amdgpu.raw_buffer_store {boundsCheck = true} %c -> %y[%i] : vector<4xf32> -> memref<?xf32>, i32
    gpu.return
  }
}
