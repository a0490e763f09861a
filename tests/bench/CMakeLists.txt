kiln_test_program(kiln-bench
  Calls.cpp
  EmptyService.cpp
  Hits.cpp
  Main.cpp
  PRIVATE kiln_client kiln_proto_grpc kiln_runtime absl::synchronization)
# What it adds to a call would draw every ratio towards 1.
target_compile_options(kiln-bench PRIVATE -O2)
