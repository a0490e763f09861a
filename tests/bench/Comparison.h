#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

namespace kiln {

struct Contender {
  std::string name;
  std::function<absl::Status()> run;
};

/// Times the two in `pairs` pairs, taking turns to go first, so that a change in the machine's speed affects both.
/// Prints the median of each, and the median and the 10th and 90th percentiles of `first / second` within a pair.
absl::Status compare(const std::string &title, int pairs, const Contender &first, const Contender &second);

} // namespace kiln
