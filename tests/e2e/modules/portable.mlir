// A little of each dialect that every family has.
!bytes = memref<?xi8, #gpu.address_space<workgroup>>
!words = memref<64xf32, #gpu.address_space<workgroup>>
gpu.module @m {
  gpu.func @everything(%x: memref<?x8xf32>, %total: memref<f32>) kernel {
    %c0 = index.constant 0
    %i = gpu.thread_id x
    %pad = ub.poison : f32
    %row = affine.apply affine_map<(i) -> (i floordiv 2)>(%i)
    %tile = vector.transfer_read %x[%row, %c0], %pad : memref<?x8xf32>, vector<2x8xf32>
    %turned = vector.transpose %tile, [1, 0] : vector<2x8xf32> to vector<8x2xf32>
    %zero = arith.constant 0.0 : f32
    %sum = vector.multi_reduction <add>, %turned, %zero [0, 1] : vector<8x2xf32> to f32

    %own = memref.alloca() : memref<8xf32>
    affine.for %j = 0 to 8 {
      affine.store %sum, %own[%j] : memref<8xf32>
    }
    %bytes = gpu.dynamic_shared_memory : !bytes
    %words = memref.view %bytes[%c0][] : !bytes to !words
    %kept = memref.load %own[%row] : memref<8xf32>
    memref.store %kept, %words[%i] : !words
    gpu.barrier
    %other = memref.load %words[%row] : !words
    %all = gpu.all_reduce maximumf %other {} : (f32) -> f32

    %ok = arith.cmpf ord, %all, %all : f32
    cf.assert %ok, "a number"
    %first = index.cmp eq(%i, %c0)
    cf.cond_br %first, ^report, ^end
  ^report:
    gpu.printf "%f\n", %all : f32
    %old = memref.generic_atomic_rmw %total[] : memref<f32> {
    ^bb0(%current: f32):
      %product = arith.mulf %current, %all : f32
      memref.atomic_yield %product : f32
    }
    cf.br ^end
  ^end:
    gpu.return
  }
}
