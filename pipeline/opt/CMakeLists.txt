kiln_program(kiln-opt Main.cpp PRIVATE kiln_host kiln_input kiln_mapping kiln_backend_cuda kiln_backend_rocm)
