#pragma once

#include "pipeline/backend/Backend.h"

namespace kiln {

/// Makes SPIR-V for Vulkan 1.1, and validates it. It needs no vendor library.
std::unique_ptr<Backend> createVulkanBackend();

} // namespace kiln
