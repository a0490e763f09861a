kiln_mlir_library(kiln_input
  Admit.cpp
  Dialects.cpp
  Nesting.cpp
  OwnTargets.cpp
  Reader.cpp
  SetTarget.cpp
  TensorDialects.cpp
  PASSES Input
  PUBLIC kiln_ir
  PRIVATE kiln_hlo_dialects)
