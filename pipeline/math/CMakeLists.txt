kiln_mlir_library(kiln_math
  ApproximateMath.cpp
  Exponentials.cpp
  Formula.cpp
  FusedMultiplyAdd.cpp
  Logarithms.cpp
  Trigonometry.cpp
  PASSES Math)
