#include "tests/bench/Comparison.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <chrono>
#include <vector>

namespace kiln {
namespace {

absl::Status measure(const Contender &contender, std::vector<double> &milliseconds) {
  auto start = std::chrono::steady_clock::now();
  absl::Status status = contender.run();
  milliseconds.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  return status;
}

double getPercentile(std::vector<double> values, size_t percent) {
  std::ranges::sort(values);
  return values[values.size() * percent / 100];
}

} // namespace

absl::Status compare(const std::string &title, int pairs, const Contender &first, const Contender &second) {
  const Contender *contenders[] = {&first, &second};
  std::vector<double> times[2];
  std::vector<double> ratios;
  const int warmUpPairs = pairs / 10;
  for (int pair = 0; pair < warmUpPairs + pairs; ++pair) {
    for (int side : {pair % 2, 1 - pair % 2}) {
      if (absl::Status status = measure(*contenders[side], times[side]); !status.ok())
        return status;
    }
    ratios.push_back(times[0].back() / times[1].back());
  }
  for (std::vector<double> *values : {&times[0], &times[1], &ratios})
    values->erase(values->begin(), values->begin() + warmUpPairs);

  absl::PrintF("%-20s %10s %8.3f ms  / %10s %7.3f ms  = %5.2f  (%.2f to %.2f in %d pairs)\n", title, first.name,
               getPercentile(times[0], 50), second.name, getPercentile(times[1], 50), getPercentile(ratios, 50),
               getPercentile(ratios, 10), getPercentile(ratios, 90), pairs);
  return absl::OkStatus();
}

} // namespace kiln
