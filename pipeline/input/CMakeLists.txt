kiln_mlir_library(kiln_input
  Admit.cpp
  Dialects.cpp
  OwnTargets.cpp
  Reader.cpp
  SetTarget.cpp
  PASSES Input
  PUBLIC kiln_common)
