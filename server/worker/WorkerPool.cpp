#include "server/worker/WorkerPool.h"

#include "server/worker/Protocol.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

namespace kiln {

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::start(WorkerPoolOptions options) {
  std::unique_ptr<WorkerPool> pool(new WorkerPool(std::move(options)));
  if (absl::Status status = pool->ensureForkServer(); !status.ok())
    return status;
  pool->replenish();
  return pool;
}

std::shared_ptr<const internal::v1::Toolchain> WorkerPool::getToolchain() const {
  std::scoped_lock lock(toolchainMutex);
  return toolchain;
}

absl::StatusOr<WorkerReply> WorkerPool::run(const Assignment &assignment) {
  absl::StatusOr<WorkerReply> reply = tryRun(assignment);
  if (absl::IsAborted(reply.status()))
    reply = tryRun(assignment);
  if (reply.ok() || absl::IsCancelled(reply.status()))
    return reply;
  return absl::UnavailableError(absl::StrCat("no worker is available: ", reply.status().message()));
}

void WorkerPool::replenish() {
  std::scoped_lock lock(mutex);
  while (forkServer && spares.size() + running < options.workers) {
    absl::StatusOr<WorkerSockets> spare = forkServer->forkWorker(options.limits);
    // The next job meets the same fault, and deals with it.
    if (!spare.ok())
      return;
    spares.push_back(*std::move(spare));
  }
}

absl::StatusOr<WorkerReply> WorkerPool::tryRun(const Assignment &assignment) {
  // Declared before the lock, so that the wait for a dead fork server comes after its release.
  std::shared_ptr<const ForkServerHandle> parent;
  std::unique_lock lock(mutex);
  if (absl::Status status = ensureForkServer(); !status.ok())
    return status;
  parent = forkServer;
  absl::StatusOr<WorkerSockets> worker = takeWorker();
  ++running;
  lock.unlock();

  absl::StatusOr<internal::v1::JobResult> result =
      worker.ok() ? runOnWorker(*std::move(worker), assignment, options.limits) : worker.status();

  lock.lock();
  --running;
  if (absl::IsAborted(result.status()) && forkServer == parent) {
    spdlog::warn("the fork server has stopped, and will be replaced");
    spares.clear();
    forkServer.reset();
  }
  if (!result.ok())
    return result.status();
  return WorkerReply{.result = *std::move(result), .toolchainId = parent->getToolchain().id()};
}

absl::Status WorkerPool::ensureForkServer() {
  if (forkServer)
    return absl::OkStatus();
  absl::StatusOr<std::unique_ptr<ForkServerHandle>> started = ForkServerHandle::start(options.command);
  if (!started.ok())
    return started.status();
  forkServer = *std::move(started);
  std::scoped_lock lock(toolchainMutex);
  toolchain = std::make_shared<const internal::v1::Toolchain>(forkServer->getToolchain());
  return absl::OkStatus();
}

absl::StatusOr<WorkerSockets> WorkerPool::takeWorker() {
  while (!spares.empty()) {
    WorkerSockets spare = std::move(spares.front());
    spares.pop_front();
    // A spare is silent unless it has died, which would say nothing about this job.
    if (!isReadable(spare.job.get()))
      return spare;
  }
  return forkServer->forkWorker(options.limits);
}

} // namespace kiln
