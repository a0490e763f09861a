kiln_library(kiln_service
  AdminService.cpp
  Capabilities.cpp
  CompilerService.cpp
  Lifecycle.cpp
  ListenAddress.cpp
  Options.cpp
  Plan.cpp
  Request.cpp
  RpcServer.cpp
  SelfCheck.cpp
  PUBLIC kiln_access kiln_insight kiln_proto_grpc kiln_scheduler kiln_target
  PRIVATE gRPC::grpc++_reflection)
