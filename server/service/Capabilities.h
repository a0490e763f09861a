#pragma once

#include "server/worker/WorkerPool.h"

namespace kiln {

/// What a server with this pool can compile now. Thread-safe.
v1::GetCapabilitiesResponse describeCapabilities(const WorkerPool &pool, uint64_t maxModuleBytes);

} // namespace kiln
