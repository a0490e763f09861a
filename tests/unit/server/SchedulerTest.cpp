#include "tests/unit/server/SchedulerFixture.h"

#include <future>

namespace kiln {
namespace {

Task makeTask(const std::string &script, bool useCache = true) {
  return {.job = makeCompileJob(),
          .module = std::make_shared<const std::string>(script),
          .inputs = {sha256(script)},
          .useCache = useCache};
}

/// A call on a thread of its own. Constructing it waits until the call has been told of any stage but `skippedStage`.
class BackgroundCall {
public:
  BackgroundCall(Scheduler &scheduler, const Task &task, const std::string &skippedStage = "", bool isBatch = false) {
    auto onProgress = [this, skippedStage](const std::string &, const std::string &now) {
      if (now != skippedStage && !std::exchange(reported, true))
        firstStage.set_value(now);
    };
    auto check = [this] { return gone ? absl::CancelledError() : absl::OkStatus(); };
    std::future<std::string> first = firstStage.get_future();
    answers = std::async(std::launch::async, [&scheduler, task, check, onProgress, isBatch] {
      return scheduler.run({task}, {.isBatch = isBatch, .checkStillWaiting = check, .onProgress = onProgress});
    });
    stage = first.get();
  }

  ~BackgroundCall() { gone = true; }

  Answer getAnswer() { return take(answers.get()).front(); }

  void leave() {
    gone = true;
    EXPECT_TRUE(absl::IsCancelled(answers.get().status()));
  }

  std::string stage;

private:
  std::promise<std::string> firstStage;
  bool reported = false;
  std::atomic<bool> gone = false;
  std::future<absl::StatusOr<std::vector<Answer>>> answers;
};

class SchedulerTest : public SchedulerFixture {
protected:
  Answer ask(const std::string &script, bool useCache = true) {
    return take(scheduler->run({makeTask(script, useCache)}, {})).front();
  }

  /// A call whose job runs until the call leaves. Its stage is the worker's pid.
  BackgroundCall occupyWorker(const std::string &name = "", bool useCache = true) {
    return {*scheduler, makeTask("stage-pid\nhang " + name, useCache), "queued"};
  }
};

TEST_F(SchedulerTest, OnlySuccessAndRefusalAreCached) {
  start();
  for (const char *script : {"print a", "refuse"}) {
    EXPECT_EQ(ask(script).source, v1::SOURCE_COMPILED);
    EXPECT_EQ(ask(script).source, v1::SOURCE_MEMORY);
  }
  for (const char *script : {"segfault", "malloc 1000000000", "print-bytes 2000000", "fail 3", "fail 5"})
    for (int i = 0; i < 2; ++i)
      EXPECT_EQ(ask(script).source, v1::SOURCE_COMPILED) << script;
  EXPECT_EQ(scheduler->getStats().failed, 8);
}

TEST_F(SchedulerTest, NoCacheNeitherReadsNorWritesNorJoins) {
  start(2);
  EXPECT_EQ(ask("print a", false).source, v1::SOURCE_COMPILED);
  EXPECT_EQ(ask("print a").source, v1::SOURCE_COMPILED);
  EXPECT_EQ(ask("print a", false).source, v1::SOURCE_COMPILED);
  BackgroundCall first = occupyWorker();
  EXPECT_NE(occupyWorker("", false).stage, first.stage);
}

TEST_F(SchedulerTest, QuarantineHidesNoEntry) {
  start(1, /*memoryCacheBytes=*/0);
  ask("print a");
  Task unlucky = makeTask("print a", /*useCache=*/false);
  unlucky.module = std::make_shared<const std::string>("segfault");
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(take(scheduler->run({unlucky}, {})).front().result->result().outcome(), v1::OUTCOME_CRASHED);
  EXPECT_EQ(ask("print a").source, v1::SOURCE_DISK);
  take(cache->clear());
  EXPECT_EQ(ask("print a").source, v1::SOURCE_QUARANTINE);
}

TEST_F(SchedulerTest, IdenticalQueuedJobsCompileOnceEvenIfTheFirstCallerLeaves) {
  start();
  BackgroundCall busy = occupyWorker();
  BackgroundCall first(*scheduler, makeTask("print a"));
  BackgroundCall second(*scheduler, makeTask("print a"));
  BackgroundCall third(*scheduler, makeTask("print a"));
  EXPECT_EQ(third.stage, "queued");
  first.leave();
  busy.leave();

  Answer answer = second.getAnswer();
  EXPECT_EQ(answer.source, v1::SOURCE_JOINED);
  EXPECT_EQ(third.getAnswer().result, answer.result);
  EXPECT_EQ(scheduler->getStats().started, 2);
  EXPECT_EQ(scheduler->getStats().joined, 2);
}

TEST_F(SchedulerTest, RacingCallersNeverCompileAKeyTwice) {
  // With no memory tier, every caller goes through the look-up on disk.
  start(2, /*memoryCacheBytes=*/0);
  constexpr int kKeys = 60;
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (int i = 0; i < 8; ++i)
    callers.emplace_back([this] {
      for (int key = 0; key < kKeys; ++key)
        for (int again = 0; again < 2; ++again)
          EXPECT_EQ(ask("print " + std::to_string(key)).result->result().artifacts(0).data(), std::to_string(key));
    });
  callers.clear();
  EXPECT_EQ(scheduler->getStats().started, kKeys);
}

TEST_F(SchedulerTest, HitsComeBackWhileEveryWorkerIsBusy) {
  start(1, /*memoryCacheBytes=*/0);
  ask("print a");
  BackgroundCall busy = occupyWorker();
  BackgroundCall waiting(*scheduler, makeTask("print b"));
  EXPECT_EQ(ask("print a").source, v1::SOURCE_DISK);
  EXPECT_EQ(scheduler->getStats().running, 1);
  EXPECT_EQ(scheduler->getStats().queued.jobs, 1);
}

TEST_F(SchedulerTest, RunningJobStopsWhenItsLastWaiterLeaves) {
  start(2);
  BackgroundCall first = occupyWorker();
  BackgroundCall second = occupyWorker();
  first.leave();
  EXPECT_EQ(second.stage, first.stage);
  EXPECT_EQ(occupyWorker().stage, first.stage);

  second.leave();
  EXPECT_NE(occupyWorker().stage, first.stage);
  waitForExit(std::stoi(first.stage));
  EXPECT_EQ(scheduler->getStats().failed, 0);
}

TEST_F(SchedulerTest, AbandonedJobLeavesTheQueue) {
  start();
  BackgroundCall busy = occupyWorker();
  BackgroundCall(*scheduler, makeTask("print a")).leave();
  EXPECT_EQ(scheduler->getStats().queued.jobs, 0);
  busy.leave();
  EXPECT_EQ(ask("print a").source, v1::SOURCE_COMPILED);
  EXPECT_EQ(scheduler->getStats().started, 2);
}

TEST_F(SchedulerTest, CallThatDoesNotFitQueuesNoneOfItsJobs) {
  start(1, kMiB, {.queue = {.jobs = 2, .bytes = kMiB}});
  BackgroundCall busy = occupyWorker();
  BackgroundCall waiting(*scheduler, makeTask("print a"));
  absl::Status status = scheduler->run({makeTask("print b"), makeTask("print c")}, {}).status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_NE(getRetryHint(status), std::nullopt);
  EXPECT_EQ(scheduler->getStats().queued.jobs, 1);
}

TEST_F(SchedulerTest, CallsThatOnlyJoinAreBoundedToo) {
  start(1, kMiB, {.followers = 1});
  BackgroundCall first = occupyWorker();
  BackgroundCall second = occupyWorker();
  EXPECT_NE(getRetryHint(scheduler->run({makeTask("stage-pid\nhang ")}, {}).status()), std::nullopt);
  second.leave();
  EXPECT_EQ(occupyWorker().stage, first.stage);
}

TEST_F(SchedulerTest, InteractiveCallerMovesUpTheBatchJobThatItJoins) {
  start();
  BackgroundCall busy = occupyWorker();
  BackgroundCall batch(*scheduler, makeTask("print a"), "", /*isBatch=*/true);
  EXPECT_EQ(scheduler->getStats().queuedBatchJobs, 1);
  BackgroundCall interactive(*scheduler, makeTask("print a"));
  EXPECT_EQ(scheduler->getStats().queuedBatchJobs, 0);
}

TEST_F(SchedulerTest, CallerWithAModuleIsNeverAskedForItBecauseOfOneWithout) {
  start(2, /*memoryCacheBytes=*/0);
  for (int key = 0; key < 100; ++key) {
    const std::string script = "print " + std::to_string(key);
    Task digestOnly = makeTask(script);
    digestOnly.module = nullptr;
    std::jthread other([&] {
      while (absl::IsNotFound(scheduler->run({digestOnly}, {}).status())) {
      }
    });
    EXPECT_EQ(ask(script).result->result().artifacts(0).data(), std::to_string(key));
  }
  EXPECT_EQ(scheduler->getStats().started, 100);
}

TEST_F(SchedulerTest, TasksOfOneCallRunSideBySide) {
  start(2);
  int running = 0;
  Caller caller{.checkStillWaiting = [&] { return running == 2 ? absl::CancelledError() : absl::OkStatus(); },
                .onProgress = [&](const std::string &, const std::string &stage) { running += stage == "on"; }};
  EXPECT_TRUE(
      absl::IsCancelled(scheduler->run({makeTask("stage on\nhang 1"), makeTask("stage on\nhang 2")}, caller).status()));
}

TEST_F(SchedulerTest, ResultIsCachedUnderTheToolchainThatMadeIt) {
  start();
  setToolchain("second");
  killForkServer();
  Key key = ask("print a").key;
  EXPECT_EQ(ask("print a").source, v1::SOURCE_MEMORY);

  setToolchain("first");
  killForkServer();
  ask("print b");
  Answer answer = ask("print a");
  EXPECT_EQ(answer.source, v1::SOURCE_COMPILED);
  EXPECT_NE(answer.key, key);
}

} // namespace
} // namespace kiln
