kiln_program(kiln-opt Main.cpp PRIVATE kiln_input kiln_backend_cuda kiln_backend_rocm)
