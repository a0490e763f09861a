add_subdirectory(dialects)
add_subdirectory(scalar)

kiln_mlir_library(kiln_hlo
  LowerConstants.cpp
  LowerElementwise.cpp
  LowerHlo.cpp
  PASSES Hlo
  PRIVATE kiln_hlo_dialects kiln_hlo_scalar kiln_ir)
