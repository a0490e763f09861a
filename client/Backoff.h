#pragma once

#include <absl/random/random.h>
#include <absl/time/time.h>

#include <algorithm>

namespace kiln {

/// The waits between one call's attempts. They double up to a limit, and are random so that clients which were turned
/// away together do not come back together. For one thread only.
class Backoff {
public:
  static constexpr absl::Duration kFirst = absl::Milliseconds(50);
  static constexpr absl::Duration kLongest = absl::Seconds(5);

  /// Never less than `pushback`, which is what a server has asked for.
  absl::Duration next(absl::Duration pushback) {
    absl::BitGen random;
    absl::Duration wait =
        std::max(ceiling * absl::Uniform(random, 0.5, 1.0), pushback * absl::Uniform(random, 1.0, 1.25));
    ceiling = std::min(2 * ceiling, kLongest);
    return wait;
  }

private:
  absl::Duration ceiling = kFirst;
};

} // namespace kiln
