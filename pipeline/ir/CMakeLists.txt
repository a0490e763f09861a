kiln_mlir_library(kiln_ir
  BufferizableOps.cpp
  KilnOps.cpp
  TensorBuilder.cpp
  OPS KilnOps
  PUBLIC kiln_common)
