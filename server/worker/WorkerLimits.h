#pragma once

#include "support/Units.h"

#include <absl/time/time.h>

namespace kiln {

/// What one job may take.
struct WorkerLimits {
  absl::Duration wallTime = absl::Seconds(60);
  /// Address space, beyond what the fork server has loaded.
  uint64_t memoryBytes = 2 * kGiB;
  /// The serialised result.
  uint64_t resultBytes = 256 * kMiB;
};

} // namespace kiln
