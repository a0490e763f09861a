#pragma once

#include <latch>
#include <thread>
#include <vector>

namespace kiln {

inline constexpr int kThreads = 8;

/// Calls `action` with each thread's number, on all of them at once.
template <typename Action>
void onManyThreads(Action action) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int number = 0; number < kThreads; ++number) {
    threads.emplace_back([&, number] {
      start.arrive_and_wait();
      action(number);
    });
  }
}

} // namespace kiln
