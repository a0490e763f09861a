#pragma once

#include "server/service/ServerParts.h"

namespace grpc {
class Service;
}

namespace kiln {

/// kiln.v1.AdminService, as admin_service.proto specifies it. Each call has a thread of its own.
std::unique_ptr<grpc::Service> createAdminService(ServerParts &parts);

} // namespace kiln
