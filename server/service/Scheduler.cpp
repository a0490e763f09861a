#include "server/service/Scheduler.h"

#include <absl/strings/str_join.h>

#include <algorithm>

namespace kiln {
namespace {

/// gRPC's synchronous API has no event for a caller that has gone, so waiters ask.
constexpr std::chrono::milliseconds kCheckInterval(50);

Key computeKey(const Task &task, const std::string &toolchainId) {
  return kiln::computeKey({.toolchainId = toolchainId, .job = task.job, .inputs = task.inputs});
}

/// Any other outcome depends on the machine, or on the moment.
bool isCacheable(v1::Outcome outcome) { return outcome == v1::OUTCOME_SUCCEEDED || outcome == v1::OUTCOME_REFUSED; }

} // namespace

/// One job, from its look-up to its answer.
struct Scheduler::Flight {
  const Task task;
  const Key key;
  std::vector<Waiter *> waiters = {};
  /// Empty during the look-up.
  std::string stage = {};
  std::optional<decltype(queue)::iterator> placeInQueue = {};
  std::stop_source stop = {};
  /// Set once.
  std::optional<absl::StatusOr<Answer>> answer = {};
};

/// One task of one call. Only the caller's thread uses it.
struct Scheduler::Ticket {
  Answer answer;
  /// Null after a hit in memory.
  std::shared_ptr<Flight> flight;
  bool joined = false;
  std::string reportedStage;
};

/// One call.
struct Scheduler::Waiter {
  std::vector<Ticket> tickets;
  bool wantsProgress;
  std::condition_variable changed = {};
};

std::string getTargetName(const internal::v1::Job &job) {
  if (!job.has_bundle())
    return job.compile().target();
  return absl::StrJoin(job.bundle().parts(), ",", [](std::string *text, const auto &part) { *text += part.target(); });
}

Scheduler::Scheduler(Cache &cache, WorkerPool &pool) : cache(cache), pool(pool) {
  for (unsigned i = 0; i < pool.getOptions().workers; ++i)
    threads.emplace_back([this](const std::stop_token &stop) { serveQueue(stop); });
}

absl::StatusOr<std::vector<Answer>> Scheduler::run(std::vector<Task> tasks, const Caller &caller) {
  Waiter waiter{.tickets = std::vector<Ticket>(tasks.size()), .wantsProgress = caller.onProgress != nullptr};
  for (size_t i = 0; i < tasks.size(); ++i)
    submit(std::move(tasks[i]), waiter.tickets[i], waiter);
  if (std::ranges::any_of(waiter.tickets, [](const Ticket &ticket) { return ticket.flight != nullptr; })) {
    absl::Status status = wait(waiter, caller);
    leave(waiter);
    if (!status.ok())
      return status;
  }

  std::vector<Answer> answers;
  for (Ticket &ticket : waiter.tickets) {
    answers.push_back(ticket.flight ? **ticket.flight->answer : std::move(ticket.answer));
    if (ticket.joined && answers.back().source == v1::SOURCE_COMPILED)
      answers.back().source = v1::SOURCE_JOINED;
  }
  return answers;
}

SchedulerStats Scheduler::getStats() const {
  std::scoped_lock lock(mutex);
  SchedulerStats current = stats;
  current.queued = queue.size();
  return current;
}

void Scheduler::submit(Task task, Ticket &ticket, Waiter &waiter) {
  bool useCache = task.useCache;
  Key key = computeKey(task, pool.getToolchain()->id());
  if (std::optional<CacheHit> hit = useCache ? cache.findInMemory(key) : std::nullopt) {
    ticket.answer = {.result = hit->result, .source = hit->source, .key = key};
    return;
  }

  std::unique_lock lock(mutex);
  auto found = useCache ? joinable.find(key) : joinable.end();
  ticket.joined = found != joinable.end();
  ticket.flight = ticket.joined ? found->second : std::make_shared<Flight>(std::move(task), key);
  Flight &flight = *ticket.flight;
  flight.waiters.push_back(&waiter);
  if (ticket.joined) {
    // Those who join during the look-up are counted if it misses.
    stats.joined += flight.stage.empty() ? 0 : 1;
    return;
  }

  if (useCache) {
    joinable.emplace(key, ticket.flight);
    lock.unlock();
    std::optional<CacheHit> hit = cache.find(key);
    lock.lock();
    if (hit)
      return land(flight, Answer{.result = hit->result, .source = hit->source, .key = key});
    stats.joined += flight.waiters.size() - 1;
  }
  flight.placeInQueue = queue.insert(queue.end(), ticket.flight);
  setStage(flight, "queued");
  queueChanged.notify_one();
}

absl::Status Scheduler::wait(Waiter &waiter, const Caller &caller) {
  std::unique_lock lock(mutex);
  while (true) {
    bool finished = true;
    std::vector<const Ticket *> moved;
    for (Ticket &ticket : waiter.tickets) {
      const Flight *flight = ticket.flight.get();
      if (!flight)
        continue;
      if (flight->answer && !flight->answer->ok())
        return flight->answer->status();
      finished = finished && flight->answer.has_value();
      if (waiter.wantsProgress && ticket.reportedStage != flight->stage) {
        ticket.reportedStage = flight->stage;
        moved.push_back(&ticket);
      }
    }
    if (moved.empty() && finished)
      return absl::OkStatus();
    if (moved.empty())
      waiter.changed.wait_for(lock, kCheckInterval);

    lock.unlock();
    for (const Ticket *ticket : moved)
      caller.onProgress(getTargetName(ticket->flight->task.job), ticket->reportedStage);
    if (absl::Status status = caller.checkStillWaiting(); !status.ok())
      return status;
    lock.lock();
  }
}

void Scheduler::leave(Waiter &waiter) {
  std::scoped_lock lock(mutex);
  for (const Ticket &ticket : waiter.tickets) {
    Flight *flight = ticket.flight.get();
    if (!flight || flight->answer)
      continue;
    std::erase(flight->waiters, &waiter);
    if (!flight->waiters.empty())
      continue;
    closeToJoiners(*flight);
    if (auto place = std::exchange(flight->placeInQueue, std::nullopt))
      queue.erase(*place);
    flight->stop.request_stop();
  }
}

void Scheduler::serveQueue(const std::stop_token &stop) {
  std::unique_lock lock(mutex);
  while (queueChanged.wait(lock, stop, [this] { return !queue.empty(); })) {
    std::shared_ptr<Flight> flight = std::move(queue.front());
    queue.pop_front();
    flight->placeInQueue.reset();
    ++stats.started;
    ++stats.running;
    lock.unlock();

    absl::StatusOr<Answer> answer = runFlight(*flight);

    lock.lock();
    --stats.running;
    if (answer.ok() && answer->result->result().outcome() >= v1::OUTCOME_CRASHED)
      ++stats.failed;
    setStage(*flight, "done");
    land(*flight, std::move(answer));
    lock.unlock();

    flight.reset();
    pool.replenish();
    lock.lock();
  }
}

absl::StatusOr<Answer> Scheduler::runFlight(Flight &flight) {
  auto onStage = [&](const std::string &stage) {
    std::scoped_lock lock(mutex);
    setStage(flight, stage);
  };
  const Task &task = flight.task;
  absl::StatusOr<WorkerReply> reply =
      pool.run({.job = task.job, .module = *task.module, .onStage = onStage, .stop = flight.stop.get_token()});
  if (!reply.ok())
    return reply.status();

  // This is not the flight's key if the fork server was replaced by one with another toolchain.
  Key key = computeKey(task, reply->toolchainId);
  SharedResult result = std::make_shared<const internal::v1::JobResult>(std::move(reply->result));
  if (task.useCache && isCacheable(result->result().outcome()))
    cache.store(key, result);
  return Answer{.result = std::move(result), .source = v1::SOURCE_COMPILED, .key = key};
}

void Scheduler::setStage(Flight &flight, const std::string &stage) {
  flight.stage = stage;
  for (Waiter *waiter : flight.waiters)
    if (waiter->wantsProgress)
      waiter->changed.notify_one();
}

void Scheduler::land(Flight &flight, absl::StatusOr<Answer> answer) {
  closeToJoiners(flight);
  flight.answer = std::move(answer);
  for (Waiter *waiter : std::exchange(flight.waiters, {}))
    waiter->changed.notify_one();
}

void Scheduler::closeToJoiners(const Flight &flight) {
  // An abandoned flight may have a successor by now.
  if (auto found = joinable.find(flight.key); found != joinable.end() && found->second.get() == &flight)
    joinable.erase(found);
}

} // namespace kiln
