#pragma once

#include "include/kiln/launcher.h"
#include "pipeline/target/Target.h"

namespace kiln {

/// The launcher ABI's name for the target's family.
inline kiln_family getFamily(const Target &target) {
  constexpr kiln_family kFamilies[] = {KILN_CUDA, KILN_ROCM, KILN_VULKAN, KILN_CPU};
  return kFamilies[static_cast<size_t>(target.getFamily())];
}

} // namespace kiln
