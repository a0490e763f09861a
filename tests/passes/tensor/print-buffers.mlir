// RUN: kiln-opt %s --kiln-set-target=target=sm_90 --kiln-make-generic --kiln-fuse --kiln-bufferize --kiln-print-buffers | FileCheck %s

// CHECK: kiln.print "argument 0 of f" %arg0
// CHECK: kiln.fusion {{.*}} outs(%[[Y:.*]] : memref
// CHECK: kiln.print "{{.*}}" %[[Y]]
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = math.exp %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
