kiln_program(kiln-opt
  Main.cpp
  Reproducer.cpp
  PRIVATE kiln_pipeline kiln_vendor_libraries kiln_hlo kiln_host kiln_input kiln_legalize kiln_schedule kiln_mapping
          kiln_backend_cuda kiln_backend_rocm kiln_backend_vulkan)
