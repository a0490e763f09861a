!tile = memref<16x16xf16, #gpu.address_space<workgroup>>
gpu.module @m {
  gpu.func @square(%x: memref<16x16xf16>, %y: memref<64x2xf32>) workgroup(%tile: !tile) kernel {
    %c0 = arith.constant 0 : index
    %i = gpu.thread_id x
    %copy = nvgpu.device_async_copy %x[%i, %c0], %tile[%i, %c0], 8 {bypassL1} : memref<16x16xf16> to !tile
    %group = nvgpu.device_async_create_group %copy
    nvgpu.device_async_wait %group
    gpu.barrier
    %a = nvgpu.ldmatrix %tile[%i, %c0] {numTiles = 4 : i32, transpose = false} : !tile -> vector<4x2xf16>
    %b = nvgpu.ldmatrix %tile[%i, %c0] {numTiles = 2 : i32, transpose = true} : !tile -> vector<2x2xf16>
    %zero = arith.constant dense<0.0> : vector<2x2xf32>
    %c = nvgpu.mma.sync(%a, %b, %zero) {mmaShape = [16, 8, 16]}
        : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    vector.store %c, %y[%i, %c0] : memref<64x2xf32>, vector<2x2xf32>
    gpu.return
  }
}
