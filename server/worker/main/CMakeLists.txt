kiln_program(kiln-worker
  HotPages.cpp
  Main.cpp
  ToolchainId.cpp
  PRIVATE kiln_pipeline kiln_vendor_libraries kiln_fork_server kiln_mlir kiln_support ${CMAKE_DL_LIBS})
