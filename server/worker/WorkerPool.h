/// Runs jobs in sealed workers, each used once. It keeps a fork server alive and spare workers ready. Thread-safe.
/// How many jobs run at once is up to the caller.
#pragma once

#include "server/worker/WorkerSession.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

namespace kiln {

struct WorkerPoolOptions {
  /// The worker program and its arguments.
  std::vector<std::string> command;
  /// How many the caller runs at once. Twice as many are kept, running, spare and used ones together.
  unsigned workers = 1;
  WorkerLimits limits = {};
};

struct WorkerReply {
  internal::v1::JobResult result;
  /// Of the fork server that made it. A replacement may have loaded other files than the one before it.
  std::string toolchainId;
};

class WorkerPool {
public:
  /// Returns once the fork server has loaded its toolchain.
  static absl::StatusOr<std::unique_ptr<WorkerPool>> start(WorkerPoolOptions options);

  const WorkerPoolOptions &getOptions() const { return options; }

  /// Of the latest fork server. It does not wait for a replacement that is starting.
  std::shared_ptr<const internal::v1::Toolchain> getToolchain() const;

  /// Why the last attempt to start a fork server failed, if it did. There is one every second until it works.
  absl::Status checkHealth() const;
  uint64_t countRestarts() const { return restarts; }

  /// Blocks until the job ends. A crash or a limit is a reply. The error is CANCELLED if the job was stopped, and
  /// UNAVAILABLE if no worker can be had. A job whose fork server dies is tried once more, on a new one.
  absl::StatusOr<WorkerReply> run(const Assignment &assignment);

  /// Ends the workers that have answered, and forks spares in their place. Both hold a processor for milliseconds, so
  /// callers deliver their replies first.
  void replenish();

private:
  explicit WorkerPool(WorkerPoolOptions options) : options(std::move(options)) {}

  absl::StatusOr<WorkerReply> tryRun(const Assignment &assignment);
  /// Replaces a fork server that dies while no job would notice.
  void watch(const std::stop_token &stop);
  /// These need `mutex`.
  void dropForkServer();
  absl::Status ensureForkServer();
  absl::StatusOr<WorkerSockets> takeWorker();
  void freezeAnswered();
  void endUsedWorkers();

  const WorkerPoolOptions options;

  /// Guards the next five members, and is held while a fork server starts.
  std::mutex mutex;
  std::shared_ptr<const ForkServerHandle> forkServer;
  /// Oldest first, which has had the most time to prepare.
  std::deque<WorkerSockets> spares;
  unsigned running = 0;
  /// They wait to be ended or frozen, which the next job does at the latest.
  std::vector<WorkerSockets> answered;
  /// While spares last, jobs need not share the processors with these workers' exits.
  std::vector<WorkerSockets> frozen;

  std::atomic<uint64_t> restarts = 0;

  /// Guards the next two members.
  mutable std::mutex reportMutex;
  std::shared_ptr<const internal::v1::Toolchain> toolchain;
  absl::Status health;

  std::jthread watcher;
};

} // namespace kiln
