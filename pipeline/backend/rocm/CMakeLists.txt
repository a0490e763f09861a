kiln_mlir_library(kiln_backend_rocm
  CodeObject.cpp
  LowerToRocdl.cpp
  RocmBackend.cpp
  PUBLIC kiln_backend)
