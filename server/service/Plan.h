/// Turns a request into jobs, and their answers into the reply. Thread-safe.
///
///   inspect   if the request names no target: one job that reads the module's own
///   compile   one job for each target, side by side
///   bundle    one job that joins the NVIDIA binaries to a fatbin, and one that joins several targets to a library
#pragma once

#include "server/service/Request.h"
#include "server/service/Scheduler.h"

namespace kiln {

/// Protocol Buffers cannot go past 2 GiB.
inline constexpr uint64_t kMaxResponseBytes = 1536 * kMiB;

/// The reply has no request id yet. The errors are the scheduler's, and RESOURCE_EXHAUSTED for a reply that is larger
/// than `kMaxResponseBytes`.
absl::StatusOr<v1::CompileResponse> compileModule(Scheduler &scheduler, const Request &request, std::string module,
                                                  const Caller &caller);

} // namespace kiln
