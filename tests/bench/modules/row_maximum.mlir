// Each block finds the maximum of one row.
func.func @row_maximum(%x: memref<?x256xf32>, %maxima: memref<?xf32>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %width = arith.constant 256 : index
  %rows = memref.dim %x, %zero : memref<?x256xf32>
  gpu.launch blocks(%row, %by, %bz) in (%gx = %rows, %gy = %one, %gz = %one)
             threads(%column, %ty, %tz) in (%sx = %width, %sy = %one, %sz = %one) {
    %own = memref.load %x[%row, %column] : memref<?x256xf32>
    %maximum = gpu.all_reduce maxnumf %own uniform {} : (f32) -> f32
    %is_first = arith.cmpi eq, %column, %zero : index
    scf.if %is_first {
      memref.store %maximum, %maxima[%row] : memref<?xf32>
    }
    gpu.terminator
  }
  return
}
