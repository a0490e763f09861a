// Host code alone, so that it computes the same numbers on every target with a context that runs no kernel.
memref.global "private" constant @weights : memref<2xf32> = dense<[10.0, 100.0]>

func.func @add(%x: memref<?xf32>, %y: memref<?xf32>) -> memref<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %m = memref.dim %y, %c0 : memref<?xf32>
  %out = memref.alloc(%n) : memref<?xf32>
  %same = arith.cmpi eq, %n, %m : index
  cf.assert %same, "lengths differ: 100%s \"%n\""
  scf.for %i = %c0 to %n step %c1 {
    %a = memref.load %x[%i] : memref<?xf32>
    %b = memref.load %y[%i] : memref<?xf32>
    %sum = arith.addf %a, %b : f32
    memref.store %sum, %out[%i] : memref<?xf32>
  }
  return %out : memref<?xf32>
}

// Gives x times 2 ^ rounds, the weights, and the first element of the former. It frees only one of its buffers.
func.func @many(%x: memref<?xf32>, %rounds: index) -> (memref<?xf32>, memref<2xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %last = scf.for %round = %c0 to %rounds step %c1 iter_args(%before = %x) -> memref<?xf32> {
    %after = func.call @add(%before, %before) : (memref<?xf32>, memref<?xf32>) -> memref<?xf32>
    scf.yield %after : memref<?xf32>
  }
  %staging = memref.alloc(%n) : memref<?xf32>
  memref.copy %last, %staging : memref<?xf32> to memref<?xf32>
  %first = memref.load %staging[%c0] : memref<?xf32>
  memref.dealloc %staging : memref<?xf32>
  %weights = memref.get_global @weights : memref<2xf32>
  return %last, %weights, %first : memref<?xf32>, memref<2xf32>, f32
}

// Gives its argument, and one copy of it twice.
func.func @aliases(%x: memref<?xf32>) -> (memref<?xf32>, memref<?xf32>, memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %copy = memref.alloc(%n) : memref<?xf32>
  memref.copy %x, %copy : memref<?xf32> to memref<?xf32>
  return %x, %copy, %copy : memref<?xf32>, memref<?xf32>, memref<?xf32>
}

func.func @corner(%x: memref<?x4xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %value = memref.load %x[%c1, %c1] : memref<?x4xf32>
  return %value : f32
}

func.func @mark(%x: memref<?x?xf32, strided<[?, ?], offset: ?>>, %value: f32) {
  %c1 = arith.constant 1 : index
  memref.store %value, %x[%c1, %c1] : memref<?x?xf32, strided<[?, ?], offset: ?>>
  return
}

func.func @rank(%x: memref<*xf32>) -> (index, i1) {
  %c2 = arith.constant 2 : index
  %rank = memref.rank %x : memref<*xf32>
  %isMatrix = arith.cmpi eq, %rank, %c2 : index
  return %rank, %isMatrix : index, i1
}

func.func @square(%n: index) -> memref<?x?xf32> {
  %out = memref.alloc(%n, %n) : memref<?x?xf32>
  return %out : memref<?x?xf32>
}

func.func @narrow(%x: f64, %y: f32) -> (f16, bf16, f16, bf16, f32) {
  %a = arith.truncf %x : f64 to f16
  %b = arith.truncf %x : f64 to bf16
  %c = arith.truncf %y : f32 to f16
  %d = arith.truncf %y : f32 to bf16
  %wide = arith.extf %a : f16 to f32
  %e = math.tanh %wide : f32
  return %a, %b, %c, %d, %e : f16, bf16, f16, bf16, f32
}
