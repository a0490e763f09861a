/// What this process may use of its machine, and the settings that follow from it.
#pragma once

#include "server/daemon/Settings.h"

#include <filesystem>

namespace kiln {

struct Machine {
  unsigned processors = 1;
  uint64_t memoryBytes = 0;
  /// True if a control group sets `memoryBytes`. Passing it may then end every process in the group at once.
  bool isMemoryLimited = false;
};

/// The processors that this process may run on and the machine's memory, or less where a control group of either
/// version says so. `root` stands for `/`.
Machine readMachine(const std::filesystem::path &root = "/");

/// Fills in the sizes that were left to `auto`.
void fitToMachine(Settings &settings, const Machine &machine);

/// The most that the daemon and its workers should take with these settings, which have been fitted.
uint64_t estimateMemory(const Settings &settings);

} // namespace kiln
