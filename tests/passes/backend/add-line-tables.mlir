// RUN: kiln-opt %s --kiln-add-line-tables --mlir-print-debuginfo | FileCheck %s

// CHECK-DAG: #llvm.di_subprogram<{{.*}}name = "k"
// CHECK-DAG: loc("module.mlir":2:3)
// CHECK-DAG: loc("model.py":7:1)
gpu.module @m {
  llvm.func @k() {
    llvm.return loc(fused["<submitted>":3:5, "model.py":7:1])
  } loc("<submitted>":2:3)
}
