/// What the RPC adapters share.
#pragma once

#include "server/service/Lifecycle.h"
#include "server/service/Scheduler.h"

#include <grpcpp/support/status.h>

#include <atomic>

namespace kiln {

/// Each part is thread-safe, and outlives the server.
struct ServerParts {
  Cache &cache;
  WorkerPool &pool;
  Scheduler &scheduler;
  Lifecycle &lifecycle;
  const uint64_t maxModuleBytes;
  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  /// Compile calls that have ended.
  std::atomic<uint64_t> requests = 0;
};

/// The two libraries number their codes alike.
inline grpc::Status toGrpc(const absl::Status &status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

} // namespace kiln
