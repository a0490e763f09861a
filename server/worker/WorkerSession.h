/// The daemon's side of one job on one worker.
#pragma once

#include "server/worker/ForkServerHandle.h"

#include <functional>
#include <optional>
#include <stop_token>
#include <string_view>

namespace kiln {

struct Assignment {
  const internal::v1::Job &job;
  std::string_view module;
  /// Called on the thread that runs the job, with a name that is safe to print.
  std::function<void(const std::string &stage)> onStage = [](const std::string &) {};
  /// Any thread may stop the job.
  std::stop_token stop = {};
  /// In place of the pool's. The job then gets a worker that is forked for it.
  std::optional<WorkerLimits> limits = {};
};

/// Blocks until the worker has answered, died or reached a limit, each of which is a result. It does not wait for the
/// worker to exit: closing `sockets` kills it. The errors are not the job's fault:
///
///   CANCELLED    it was stopped.
///   ABORTED      the fork server died.
///   UNAVAILABLE  the worker could not be forked or sealed.
absl::StatusOr<internal::v1::JobResult> runOnWorker(const WorkerSockets &sockets, const Assignment &assignment,
                                                    const WorkerLimits &limits);

} // namespace kiln
