/// What a daemon tries before it serves: that a worker's sandbox holds, and that each family compiles a small module.
#pragma once

#include "pipeline/target/Chips.h"
#include "server/worker/WorkerPool.h"

#include <map>

namespace kiln {

/// Why a family's test compile failed. A family that lacks a vendor library has no entry: its jobs say so themselves,
/// and some need no such library.
using FamilyFaults = std::map<Family, std::string>;

/// It is an error if the sandbox does not hold, or if no family works. The jobs have the default limits, since they
/// test the toolchain and not the settings.
absl::StatusOr<FamilyFaults> checkSelf(WorkerPool &pool);

} // namespace kiln
