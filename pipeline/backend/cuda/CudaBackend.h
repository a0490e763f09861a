#pragma once

#include "pipeline/VendorLibraries.h"
#include "pipeline/backend/Backend.h"

namespace kiln {

/// Makes PTX with LLVM and libdevice, and cubins with nvJitLink.
std::unique_ptr<Backend> createCudaBackend(const VendorLibraries &libraries);

} // namespace kiln
