/// This process's address space.
#pragma once

#include "support/Units.h"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kiln {

inline constexpr size_t kHugePageBytes = 2 * kMiB;

/// The first address from `address` on at which a huge page can start.
inline char *findHugePage(char *address) { return address + (-reinterpret_cast<uintptr_t>(address) % kHugePageBytes); }

/// One line of /proc/self/maps.
struct Mapping {
  char *start = nullptr;
  char *end = nullptr;
  /// As `mprotect` takes it.
  int access = 0;
  bool isFile = false;
};

/// In the order of their addresses.
std::vector<Mapping> listMappings();

} // namespace kiln
