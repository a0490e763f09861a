kiln_mlir_library(kiln_schedule
  CpuContraction.cpp
  CpuLoops.cpp
  CpuRows.cpp
  EmbedTables.cpp
  Factors.cpp
  FusionInfo.cpp
  GpuContraction.cpp
  GpuLaunch.cpp
  GpuReduction.cpp
  GpuRows.cpp
  GpuTranspose.cpp
  Kernel.cpp
  Pack.cpp
  PassKnowledge.cpp
  Point.cpp
  PointAccess.cpp
  RowPass.cpp
  Schedule.cpp
  SplitReductions.cpp
  PASSES Schedule
  PUBLIC kiln_ir
  PRIVATE kiln_kernel kiln_mapping)
