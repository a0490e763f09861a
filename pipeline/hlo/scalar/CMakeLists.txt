kiln_mlir_library(kiln_hlo_scalar
  Complex.cpp
  ComplexPowers.cpp
  Conversions.cpp
  Gamma.cpp
  Integers.cpp
  Meanings.cpp
  Order.cpp
  Special.cpp
  PUBLIC kiln_common kiln_hlo_dialects
  PRIVATE kiln_math)
