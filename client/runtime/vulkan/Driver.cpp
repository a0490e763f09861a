#include "client/runtime/vulkan/Driver.h"

#include <absl/strings/str_cat.h>

#include <dlfcn.h>

#include <algorithm>
#include <vector>

namespace kiln::vulkan {
namespace {

/// From the least wanted to the most.
constexpr VkPhysicalDeviceType kKinds[] = {VK_PHYSICAL_DEVICE_TYPE_OTHER, VK_PHYSICAL_DEVICE_TYPE_CPU,
                                           VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                                           VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};

absl::Status reportNoDevice() {
  return absl::NotFoundError("no device has Vulkan 1.1; install a GPU's driver, or mesa-vulkan-drivers for the CPU");
}

} // namespace

absl::Status check(VkResult result, const char *action) {
  std::string failure = result == VK_SUCCESS ? "" : absl::StrCat("Vulkan could not ", action, ": ");
  switch (result) {
  case VK_SUCCESS:
    return absl::OkStatus();
  case VK_ERROR_OUT_OF_HOST_MEMORY:
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
  case VK_ERROR_TOO_MANY_OBJECTS:
    return absl::ResourceExhaustedError(failure + "out of memory");
  case VK_ERROR_DEVICE_LOST:
    return absl::InternalError(failure + "the device was lost, as after a fault in a kernel");
  default:
    return absl::InternalError(absl::StrCat(failure, "VkResult ", result));
  }
}

absl::StatusOr<std::unique_ptr<Driver>> Driver::open() {
  // Never closed, since drivers leave threads and exit handlers behind.
  void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return absl::NotFoundError(absl::StrCat("cannot load Vulkan: ", dlerror(), "; install libvulkan1 and a driver"));
  auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  auto create = find ? reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance")) : nullptr;
  if (!create)
    return absl::NotFoundError("libvulkan.so.1 is no Vulkan loader");

  auto driver = std::make_unique<Driver>();
  VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Kiln", .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkResult created = create(&info, nullptr, &driver->instance);
  if (created == VK_ERROR_INCOMPATIBLE_DRIVER)
    return reportNoDevice();
  if (absl::Status status = check(created, "start"); !status.ok())
    return status;
#define KILN_LOAD(name) driver->name = reinterpret_cast<PFN_##name>(find(driver->instance, #name));
  KILN_VULKAN_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  if (absl::Status status = driver->pickDevice(); !status.ok())
    return status;
  return driver;
}

absl::Status Driver::pickDevice() {
  uint32_t count = 0;
  if (vkEnumeratePhysicalDevices(instance, &count, nullptr) != VK_SUCCESS)
    return reportNoDevice();
  std::vector<VkPhysicalDevice> candidates(count);
  if (vkEnumeratePhysicalDevices(instance, &count, candidates.data()) < VK_SUCCESS)
    return reportNoDevice();
  candidates.resize(count);

  for (VkPhysicalDevice candidate : candidates) {
    VkPhysicalDeviceProperties offered;
    vkGetPhysicalDeviceProperties(candidate, &offered);
    vkGetPhysicalDeviceQueueFamilyProperties(candidate, &count, nullptr);
    std::vector<VkQueueFamilyProperties> families(count);
    vkGetPhysicalDeviceQueueFamilyProperties(candidate, &count, families.data());
    auto family =
        std::ranges::find_if(families, [](const auto &each) { return each.queueFlags & VK_QUEUE_COMPUTE_BIT; });
    if (offered.apiVersion < VK_API_VERSION_1_1 || family == families.end() ||
        (physical && std::ranges::find(kKinds, offered.deviceType) <= std::ranges::find(kKinds, properties.deviceType)))
      continue;
    physical = candidate;
    properties = offered;
    queueFamily = family - families.begin();
    timestampBits = family->timestampValidBits;
  }
  if (!physical)
    return reportNoDevice();
  vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  return absl::OkStatus();
}

Driver::~Driver() {
  if (device)
    vkDestroyDevice(device, nullptr);
  if (vkDestroyInstance)
    vkDestroyInstance(instance, nullptr);
}

} // namespace kiln::vulkan
