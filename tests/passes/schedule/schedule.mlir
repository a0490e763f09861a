// RUN: kiln-opt %s --kiln-set-target=target=gfx942 --kiln-make-generic --kiln-shapes --kiln-fusion --kiln-buffers --kiln-schedule --kiln-simplify | FileCheck %s --check-prefix=GPU
// RUN: kiln-opt %s --kiln-set-target=target=x86-64-v3 --kiln-make-generic --kiln-shapes --kiln-fusion --kiln-buffers --kiln-schedule --kiln-simplify | FileCheck %s --check-prefix=CPU

// GPU-LABEL: @elementwise
// GPU: gpu.launch blocks({{.*}} = %c8, {{.*}} threads({{.*}} = %c256,
// GPU: vector.load {{.*}} {alignment = 16 : i64} : memref<?xf32>, vector<4xf32>
// GPU-COUNT-4: math.tanh %{{.*}} : f32
// CPU-LABEL: @elementwise
// CPU: scf.parallel
// CPU: math.tanh %{{.*}} : vector<8xf32>
func.func @elementwise(%x: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %0 = math.tanh %x : tensor<64x128xf32>
  return %0 : tensor<64x128xf32>
}

// GPU-LABEL: @rows
// GPU: gpu.subgroup_reduce add %{{.*}} uniform cluster(size = 64)
// GPU-NOT: gpu.barrier
// CPU-LABEL: @rows
// CPU: scf.for {{.*}} -> (vector<32xf32>)
func.func @rows(%x: tensor<64x512xf32>, %o: tensor<64xf32>) -> tensor<64xf32> {
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<64x512xf32>) outs(%o : tensor<64xf32>) dimensions = [1]
  return %0 : tensor<64xf32>
}

// GPU-LABEL: @columns
// GPU: gpu.subgroup_reduce add %{{.*}} uniform cluster(size = 2, stride = 32)
// GPU: gpu.barrier
func.func @columns(%x: tensor<512x64xf32>, %o: tensor<64xf32>) -> tensor<64xf32> {
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<512x64xf32>) outs(%o : tensor<64xf32>) dimensions = [0]
  return %0 : tensor<64xf32>
}
