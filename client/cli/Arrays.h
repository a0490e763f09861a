#pragma once

#include "client/runtime/HostArray.h"

#include <string>

namespace kiln {

/// Every element, in nested brackets with one innermost row a line, and with no final newline. A floating-point number
/// has as many digits as it takes to read it back exactly. Thread-safe.
std::string formatElements(const HostArray &array);

} // namespace kiln
