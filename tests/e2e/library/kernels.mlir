// Launches, for a context that notes them. The numbers that kernels compute are checked through `kiln run`.
module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @set(%value: f32, %x: memref<?xf32>) kernel {
      %i = gpu.global_id x
      memref.store %value, %x[%i] : memref<?xf32>
      gpu.return
    }
    gpu.func @check(%x: memref<?xf32>) kernel {
      %i = gpu.global_id x
      %value = memref.load %x[%i] : memref<?xf32>
      %number = arith.cmpf ord, %value, %value : f32
      cf.assert %number, "it is not a number"
      gpu.return
    }
  }

  func.func @set(%x: memref<?xf32>, %grid: index, %block: index) {
    %c1 = arith.constant 1 : index
    %two = arith.constant 2.0 : f32
    gpu.launch_func @m::@set blocks in (%grid, %c1, %c1) threads in (%block, %c1, %c1)
        args(%two : f32, %x : memref<?xf32>)
    return
  }

  func.func @enqueue(%x: memref<?xf32>) -> memref<?xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %two = arith.constant 2.0 : f32
    %n = memref.dim %x, %c0 : memref<?xf32>
    %t0 = gpu.wait async
    %scratch, %t1 = gpu.alloc async [%t0] (%n) : memref<?xf32>
    %out, %t2 = gpu.alloc async [%t0] (%n) : memref<?xf32>
    %t3 = gpu.memset async [%t1] %scratch, %two : memref<?xf32>, f32
    %t4 = gpu.launch_func async [%t3] @m::@set blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%two : f32, %scratch : memref<?xf32>)
    %t5 = gpu.memcpy async [%t2, %t4] %out, %scratch : memref<?xf32>, memref<?xf32>
    %t6 = gpu.dealloc async [%t5] %scratch : memref<?xf32>
    return %out : memref<?xf32>
  }

  func.func @wait(%x: memref<?xf32>) {
    %c1 = arith.constant 1 : index
    func.call @set(%x, %c1, %c1) : (memref<?xf32>, index, index) -> ()
    gpu.wait
    return
  }

  func.func @first(%x: memref<?xf32>) -> f32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    func.call @set(%x, %c1, %c1) : (memref<?xf32>, index, index) -> ()
    %first = memref.load %x[%c0] : memref<?xf32>
    return %first : f32
  }

  func.func @checked(%x: memref<?xf32>) -> memref<?xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = memref.dim %x, %c0 : memref<?xf32>
    %out = func.call @enqueue(%x) : (memref<?xf32>) -> memref<?xf32>
    gpu.launch_func @m::@check blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1) args(%out : memref<?xf32>)
    func.call @wait(%x) : (memref<?xf32>) -> ()
    return %out : memref<?xf32>
  }
}
