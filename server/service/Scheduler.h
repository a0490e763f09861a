/// Answers jobs from the cache, or else from a worker. Thread-safe.
///
/// - A hit is found on the caller's thread, so it never waits behind a compile.
/// - Identical jobs share one flight, which lasts from before the look-up on disk until after the result is stored.
///   A new caller therefore finds the flight or the entry, and nothing is compiled twice.
/// - A job leaves the queue, or has its worker killed, when its last waiter leaves.
#pragma once

#include "server/cache/Cache.h"
#include "server/worker/WorkerPool.h"

#include <absl/time/time.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <thread>

namespace kiln {

struct Task {
  internal::v1::Job job;
  /// Shared, because a job may outlive the call that started it.
  std::shared_ptr<const std::string> module;
  /// See KeyFields.
  std::vector<Digest> inputs;
  bool useCache = true;
};

struct Answer {
  SharedResult result;
  v1::Source source = v1::SOURCE_UNSPECIFIED;
  Key key = {};
};

/// Whoever waits for answers. Both functions are called on its own thread, with no lock held.
struct Caller {
  /// Asked several times a second. Any error ends the wait, and is returned.
  std::function<absl::Status()> checkStillWaiting = [] { return absl::OkStatus(); };
  /// Optional. Told the latest stage of a task, and perhaps not each one before it.
  std::function<void(const std::string &target, const std::string &stage)> onProgress = {};
};

struct SchedulerStats {
  uint32_t running = 0;
  uint32_t queued = 0;
  uint64_t started = 0;
  uint64_t joined = 0;
  uint64_t failed = 0;
};

/// The target of a compile job, those of a bundle joined by commas, or nothing.
std::string getTargetName(const internal::v1::Job &job);

class Scheduler {
public:
  /// Runs as many jobs at once as the pool has workers. No call to `run` may outlast the scheduler.
  Scheduler(Cache &cache, WorkerPool &pool);

  /// Runs the tasks side by side, and returns their answers in the same order. The error is the caller's own, or
  /// UNAVAILABLE from the pool.
  absl::StatusOr<std::vector<Answer>> run(std::vector<Task> tasks, const Caller &caller);

  SchedulerStats getStats() const;

private:
  struct Flight;
  struct Ticket;
  struct Waiter;

  /// Sets the ticket's answer or its flight.
  void submit(Task task, Ticket &ticket, Waiter &waiter);
  absl::Status wait(Waiter &waiter, const Caller &caller);
  void leave(Waiter &waiter);

  void serveQueue(const std::stop_token &stop);
  absl::StatusOr<Answer> runFlight(Flight &flight);

  /// These need `mutex`.
  void setStage(Flight &flight, const std::string &stage);
  void land(Flight &flight, absl::StatusOr<Answer> answer);
  void closeToJoiners(const Flight &flight);

  Cache &cache;
  WorkerPool &pool;

  /// Guards the members below, and the parts of a Flight that change.
  mutable std::mutex mutex;
  std::unordered_map<Key, std::shared_ptr<Flight>, KeyHash> joinable;
  std::list<std::shared_ptr<Flight>> queue;
  std::condition_variable_any queueChanged;
  SchedulerStats stats;

  std::vector<std::jthread> threads;
};

} // namespace kiln
