kiln_mlir_library(kiln_mapping
  Accesses.cpp
  Distribute.cpp
  FuseParallelLoops.cpp
  GroupPlan.cpp
  Launches.cpp
  LocalMemory.cpp
  Loops.cpp
  MapForalls.cpp
  MapParallelLoops.cpp
  NormalizeParallelLoops.cpp
  PerThreadCode.cpp
  Pipelines.cpp
  SerializeInnerLoops.cpp
  PASSES Mapping
  PUBLIC kiln_common
  PRIVATE kiln_kernel)
