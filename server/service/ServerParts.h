/// What the RPC adapters share.
#pragma once

#include "server/access/Gate.h"
#include "server/insight/History.h"
#include "server/insight/Metrics.h"
#include "server/service/Lifecycle.h"
#include "server/service/SelfCheck.h"

#include <grpcpp/support/status.h>

namespace kiln {

/// Each part is thread-safe, and outlives the server.
struct ServerParts {
  Cache &cache;
  WorkerPool &pool;
  Scheduler &scheduler;
  History &history;
  Metrics &metrics;
  Gate &gate;
  Lifecycle &lifecycle;
  const FamilyFaults faults;
  const uint64_t maxModuleBytes;
  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// The two libraries number their codes alike.
inline grpc::Status toGrpc(const absl::Status &status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

} // namespace kiln
