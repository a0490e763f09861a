#pragma once

#include <cstdint>

namespace kiln {

/// Who chose the loops of a module, which decides how much is left for LLVM to find.
enum class Author : uint8_t {
  /// Anything may help, so it gets LLVM's own pipeline.
  User,
  /// Kiln's schedules, which have tiled, unrolled and vectorised already. It gets a short list of passes.
  Schedules,
};

} // namespace kiln
