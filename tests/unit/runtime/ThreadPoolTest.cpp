#include "client/runtime/ThreadPool.h"

#include "tests/unit/runtime/Threads.h"

#include <gmock/gmock.h>

#include <cfenv>

namespace kiln {
namespace {

TEST(ThreadPool, CallerAndEveryHelperWorkAtOnce) {
  ThreadPool pool(3);
  for (int round = 0; round < 100; ++round) {
    std::latch allIn(4);
    std::vector<std::thread::id> threads(4);
    pool.run(4, [&](uint64_t index) {
      allIn.arrive_and_wait();
      threads[index] = std::this_thread::get_id();
    });
    EXPECT_THAT(threads, testing::Contains(std::this_thread::get_id()));
  }
}

TEST(ThreadPool, ManyCallersWithNestedLoopsGetEachTaskOnce) {
  for (unsigned helpers : {0, 3}) {
    ThreadPool pool(helpers);
    onManyThreads([&](int) {
      for (uint64_t count = 0; count < 40; ++count) {
        std::vector<int> runs(count * 5);
        pool.run(count, [&](uint64_t row) { pool.run(5, [&](uint64_t column) { ++runs[(row * 5) + column]; }); });
        EXPECT_THAT(runs, testing::Each(1));
      }
    });
  }
}

TEST(ThreadPool, CallerFinishesWhileEveryHelperIsBusy) {
  ThreadPool pool(1);
  std::latch busy(2), done(1);
  std::jthread other([&] {
    pool.run(2, [&](uint64_t) {
      busy.count_down();
      done.wait();
    });
  });
  busy.wait();
  uint64_t sum = 0;
  pool.run(5, [&](uint64_t index) { sum += index; });
  done.count_down();
  EXPECT_EQ(sum, 10);
}

TEST(ThreadPool, HelpersTakeTheCallersFloatingPointMode) {
  ThreadPool pool(1);
  for (int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::latch bothIn(2);
    pool.run(2, [&](uint64_t) {
      bothIn.arrive_and_wait();
      EXPECT_EQ(std::fegetround(), mode);
    });
  }
}

} // namespace
} // namespace kiln
