#pragma once

#include "client/runtime/vulkan/Driver.h"
#include "include/kiln/launcher.h"

#include <span>
#include <string>
#include <vector>

namespace kiln::vulkan {

/// The buffers of one launch, bound. It must last until the launch has run.
struct Bindings {
  explicit Bindings(const Driver &driver) : pool(driver, driver.vkDestroyDescriptorPool) {}

  Owned<VkDescriptorPool> pool;
  /// Null if the kernel has no buffer.
  VkDescriptorSet set = VK_NULL_HANDLE;
};

/// One kernel, compiled by the driver for one size of block and of dynamic shared memory.
class Pipeline {
public:
  static absl::StatusOr<std::unique_ptr<Pipeline>> create(const Driver &driver, const kiln_launch &launch);

  explicit Pipeline(const Driver &driver)
      : driver(driver), setLayout(driver, driver.vkDestroyDescriptorSetLayout),
        layout(driver, driver.vkDestroyPipelineLayout), pipeline(driver, driver.vkDestroyPipeline) {}

  /// The bindings are numbered from 0, without gaps. If the kernel prints, the last one is for that.
  uint32_t getBindingCount() const { return bindingCount; }
  /// Empty unless the kernel prints.
  std::span<const std::string> getPrintFormats() const { return printFormats; }

  /// `buffers` has one item for each binding.
  absl::StatusOr<std::shared_ptr<Bindings>> bind(std::span<const VkDescriptorBufferInfo> buffers) const;

  void dispatch(VkCommandBuffer commands, const Bindings &bindings, std::span<const std::byte> pushConstants,
                std::span<const uint32_t, 3> grid) const;

private:
  VkResult createLayouts(const kiln_kernel &kernel);

  const Driver &driver;
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
  uint32_t bindingCount = 0;
  std::vector<std::string> printFormats;
};

} // namespace kiln::vulkan
