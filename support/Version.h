#pragma once

#include <string>

namespace kiln {

/// Kiln's version, as MAJOR.MINOR.PATCH.
std::string getVersion();

} // namespace kiln
