#pragma once

#include "kiln/internal/v1/history.pb.h"

namespace kiln {

/// Why `job` misses the cache, given the most similar job that was asked for before it. `earlier` may be null.
v1::Miss explainMiss(const internal::v1::PastJob *earlier, const internal::v1::PastJob &job);

} // namespace kiln
