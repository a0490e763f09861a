#pragma once

#include "server/service/ServerParts.h"

namespace grpc {
class Service;
}

namespace kiln {

/// kiln.v1.CompilerService, as compiler_service.proto specifies it. Each call has a thread of its own.
std::unique_ptr<grpc::Service> createCompilerService(ServerParts &parts);

} // namespace kiln
