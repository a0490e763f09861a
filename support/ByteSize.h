/// Sizes as people write and read them.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// Reads `4096`, `10GiB`, `1.5 MB` or `512Mi`, in any letter case. KB, MB, GB and TB are powers of 1000, and the units
/// with an `i` are powers of 1024. The error is INVALID_ARGUMENT.
absl::StatusOr<uint64_t> parseByteSize(std::string_view text);

/// `512 B`, `1.5 KiB` or `10 GiB`: at most one decimal.
std::string formatByteSize(uint64_t bytes);

} // namespace kiln
