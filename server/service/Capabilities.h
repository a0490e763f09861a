#pragma once

#include "server/service/ServerParts.h"

namespace kiln {

/// What the server can compile now. Thread-safe.
v1::GetCapabilitiesResponse describeCapabilities(const ServerParts &parts);

} // namespace kiln
