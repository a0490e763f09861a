#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

using Digest = std::array<uint8_t, 32>;

/// The SHA-256 of `bytes`. Thread-safe.
Digest sha256(std::string_view bytes);

/// 64 lower-case hexadecimal digits.
std::string toHex(const Digest &digest);

} // namespace kiln
