kiln_library(kiln_service
  AdminService.cpp
  Capabilities.cpp
  CompilerService.cpp
  Lifecycle.cpp
  ListenAddress.cpp
  Options.cpp
  Plan.cpp
  Request.cpp
  RequestLog.cpp
  RpcServer.cpp
  Scheduler.cpp
  PUBLIC kiln_cache kiln_proto_grpc kiln_target kiln_worker_pool
  PRIVATE gRPC::grpc++_reflection spdlog::spdlog)
