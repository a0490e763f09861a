#include "client/runtime/Devices.h"

#include "client/runtime/Context.h"
#include "client/runtime/vulkan/VulkanDevice.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<Device>> openDevice(kiln_family family) {
  switch (family) {
  case KILN_CUDA:
    return openCudaDevice();
  case KILN_ROCM:
    return openHipDevice();
  case KILN_VULKAN:
    return openVulkanDevice();
  case KILN_CPU:
    return openCpuDevice();
  }
  return absl::NotFoundError("there is no such family of devices");
}

} // namespace kiln
