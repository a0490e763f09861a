add_subdirectory(support)

kiln_mlir_library(kiln_host
  CheckHostOps.cpp
  Entries.cpp
  Header.cpp
  HostCompiler.cpp
  LinkHost.cpp
  LowerHost.cpp
  LowerKilnOps.cpp
  LowerLaunches.cpp
  LowerMemory.cpp
  LowerParallelCalls.cpp
  OutlineParallelLoops.cpp
  PassFrame.cpp
  Pipelines.cpp
  PlaceMemory.cpp
  SupportCalls.cpp
  Tables.cpp
  PASSES Host
  PUBLIC kiln_backend kiln_proto_internal
  PRIVATE kiln_host_support kiln_ir kiln_math)
