kiln_test_program(kiln-bench
  Comparison.cpp
  EmptyService.cpp
  Main.cpp
  Programs.cpp
  PRIVATE kiln_client kiln_proto_grpc absl::cleanup absl::str_format)
# The empty service is the baseline for a hit, so it must be as fast as it can be.
set_source_files_properties(EmptyService.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(Programs.cpp PROPERTIES COMPILE_DEFINITIONS KILN_BUILD_DIR="${PROJECT_BINARY_DIR}")
