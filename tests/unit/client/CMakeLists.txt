kiln_unit_test(kiln_client_tests
  ClientTest.cpp
  DestinationTest.cpp
  DiagnosticsTest.cpp
  TextTest.cpp
  PRIVATE kiln_cli)
target_compile_definitions(kiln_client_tests PRIVATE KILND="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kilnd")
