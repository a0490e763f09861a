#include "client/runtime/Devices.h"

#include "client/runtime/Context.h"
#include "client/runtime/RecyclingDevice.h"
#include "client/runtime/vulkan/VulkanDevice.h"

namespace kiln {
namespace {

absl::StatusOr<std::unique_ptr<Device>> recycle(absl::StatusOr<std::unique_ptr<Device>> device) {
  if (!device.ok())
    return device;
  return std::make_unique<RecyclingDevice>(*std::move(device));
}

} // namespace

absl::StatusOr<std::unique_ptr<Device>> openDevice(kiln_family family) {
  switch (family) {
  case KILN_CUDA:
    return recycle(openCudaDevice());
  case KILN_ROCM:
    return recycle(openHipDevice());
  case KILN_VULKAN:
    return recycle(openVulkanDevice());
  case KILN_CPU:
    return recycle(openCpuDevice());
  }
  return absl::NotFoundError("there is no such family of devices");
}

} // namespace kiln
