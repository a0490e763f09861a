/// What the CPU that runs this process offers, as far as the operating system allows it. All of it is thread-safe.
#pragma once

#include <string>

namespace kiln {

/// What `native` stands for: this CPU's level, with those of the level's features that it has.
std::string getNativeTarget();

/// This CPU's level, with every feature that it has of any level.
std::string describeThisCpu();

/// `x86-64` or `aarch64`.
std::string getThisArchitecture();

} // namespace kiln
