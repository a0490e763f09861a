kiln_library(kiln_target
  Chips.cpp
  Target.cpp
  VulkanEnvironment.cpp
  PUBLIC kiln_proto kiln_support)
