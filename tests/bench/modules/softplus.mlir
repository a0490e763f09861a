// log(1 + exp(x)) in mapped loops, with two functions of the device library.
func.func @softplus(%x: memref<64x256xf32>, %y: memref<64x256xf32>) {
  scf.forall (%row) in (64) {
    scf.forall (%column) in (256) {
      %value = memref.load %x[%row, %column] : memref<64x256xf32>
      %power = math.exp %value : f32
      %result = math.log1p %power : f32
      memref.store %result, %y[%row, %column] : memref<64x256xf32>
    } {mapping = [#gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return
}
