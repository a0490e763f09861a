kiln_library(kiln_client
  Client.cpp
  Connection.cpp
  Libraries.cpp
  LocalDaemon.cpp
  Process.cpp
  PUBLIC kiln_proto absl::status absl::statusor absl::time
  PRIVATE kiln_proto_grpc kiln_support absl::cleanup absl::str_format absl::synchronization)

add_subdirectory(runtime)
add_subdirectory(cli)
