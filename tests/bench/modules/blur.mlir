// The mean of each element and its right neighbour in a ring, through workgroup memory.
!ring = memref<128xf32, #gpu.address_space<workgroup>>
gpu.module @filters {
  gpu.func @blur(%x: memref<?x128xf32>) workgroup(%ring: !ring) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %one = arith.constant 1 : index
    %width = arith.constant 128 : index
    %half = arith.constant 0.5 : f32
    %row = gpu.block_id x
    %here = gpu.thread_id x
    %own = memref.load %x[%row, %here] : memref<?x128xf32>
    memref.store %own, %ring[%here] : !ring
    gpu.barrier
    %next = arith.addi %here, %one : index
    %right = arith.remui %next, %width : index
    %other = memref.load %ring[%right] : !ring
    %sum = arith.addf %own, %other : f32
    %mean = arith.mulf %sum, %half : f32
    memref.store %mean, %x[%row, %here] : memref<?x128xf32>
    gpu.return
  }
}
