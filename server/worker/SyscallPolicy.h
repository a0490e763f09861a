/// The system calls that a sealed worker may make.
#pragma once

#include <absl/status/statusor.h>
#include <linux/filter.h>

#include <vector>

namespace kiln {

/// The policy as a seccomp program. Each call is allowed, fails with an errno, or raises SIGSYS without having run.
absl::StatusOr<std::vector<sock_filter>> compileSyscallPolicy();

} // namespace kiln
