/// Runs SPIR-V on the best Vulkan device: a discrete GPU before an integrated one, and that before a CPU. Both
/// functions load the Vulkan loader, and return NOT_FOUND if there is none or no device.
#pragma once

#include "client/runtime/Device.h"
#include "kiln/v1/vulkan.pb.h"

#include <memory>

namespace kiln {

absl::StatusOr<std::unique_ptr<Device>> openVulkanDevice();

/// The environment of the device that `openVulkanDevice` opens, with every field set.
absl::StatusOr<v1::VulkanEnvironment> describeVulkanDevice();

} // namespace kiln
