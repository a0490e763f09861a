#pragma once

#include "pipeline/VendorLibraries.h"
#include "pipeline/backend/Backend.h"

namespace kiln {

/// Makes hsaco files with LLVM, ROCm's device libraries and LLD.
std::unique_ptr<Backend> createRocmBackend(const VendorLibraries &libraries);

} // namespace kiln
