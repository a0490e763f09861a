#pragma once

#include "kiln/v1/vulkan.pb.h"

#include <absl/status/statusor.h>

#include <string>

namespace kiln {

/// What `--vulkan-env` names: this machine's device for `native`, and otherwise a file in protobuf's JSON form. The
/// error is NOT_FOUND if there is no device, and INVALID_ARGUMENT for a file.
absl::StatusOr<v1::VulkanEnvironment> loadVulkanEnvironment(const std::string &source);

} // namespace kiln
