kiln_library(kiln_target
  Chips.cpp
  Target.cpp
  PUBLIC kiln_support)
