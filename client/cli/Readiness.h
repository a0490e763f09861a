#pragma once

#include <absl/status/status.h>

#include <string>

namespace kiln {

/// Asks `/readyz` at a server's metrics address, `HOST:PORT`, which needs neither TLS nor a token. The error is
/// INVALID_ARGUMENT for a malformed address, and otherwise UNAVAILABLE. Thread-safe.
absl::Status checkReady(const std::string &metricsAddress);

} // namespace kiln
