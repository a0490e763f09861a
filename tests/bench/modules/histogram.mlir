// Counts bytes with atomics, in a loop that strides over the grid.
gpu.module @statistics {
  gpu.func @histogram(%bytes: memref<?xi8>, %counts: memref<256xi32>) kernel {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %first = gpu.global_id x
    %blocks = gpu.grid_dim x
    %threads = gpu.block_dim x
    %stride = arith.muli %blocks, %threads : index
    %end = memref.dim %bytes, %zero : memref<?xi8>
    scf.for %i = %first to %end step %stride {
      %byte = memref.load %bytes[%i] : memref<?xi8>
      %bin = arith.index_castui %byte : i8 to index
      %old = memref.atomic_rmw addi %one, %counts[%bin] : (i32, memref<256xi32>) -> i32
    }
    gpu.return
  }
}
