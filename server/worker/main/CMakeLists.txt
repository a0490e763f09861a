kiln_program(kiln-worker
  FindVendorLibraries.cpp
  HotPages.cpp
  Main.cpp
  ToolchainId.cpp
  PRIVATE kiln_pipeline kiln_fork_server kiln_mlir kiln_support ${CMAKE_DL_LIBS})
target_compile_definitions(kiln-worker PRIVATE KILN_LIBRARY_ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}")
