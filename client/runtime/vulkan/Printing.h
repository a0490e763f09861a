/// The host's side of `gpu.printf`. `Requirements.printing_kernels` specifies the buffer.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace kiln::vulkan {

inline constexpr uint64_t kPrintBufferBytes = 1 << 20;

struct Printed {
  std::string text;
  /// False if some records did not fit, or a kernel damaged them.
  bool isComplete = true;
};

Printed formatRecords(std::span<const uint32_t> buffer, std::span<const std::string> formats);

} // namespace kiln::vulkan
