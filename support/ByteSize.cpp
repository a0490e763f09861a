#include "support/ByteSize.h"

#include "support/Units.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <charconv>
#include <cmath>

namespace kiln {
namespace {

struct Unit {
  const char *name;
  uint64_t bytes;
};

constexpr Unit kBinaryUnits[] = {{"TiB", 1024 * kGiB}, {"GiB", kGiB}, {"MiB", kMiB}, {"KiB", kKiB}, {"B", 1}};
constexpr Unit kDecimalUnits[] = {{"TB", 1'000'000'000'000}, {"GB", 1'000'000'000}, {"MB", 1'000'000}, {"KB", 1000}};

/// The final B may be left out, as Kubernetes does. An unknown unit has 0 bytes.
uint64_t getUnitBytes(absl::string_view typed) {
  std::string name = absl::StrCat(typed, absl::EndsWithIgnoreCase(typed, "B") ? "" : "B");
  for (const Unit &unit : kBinaryUnits)
    if (absl::EqualsIgnoreCase(name, unit.name))
      return unit.bytes;
  for (const Unit &unit : kDecimalUnits)
    if (absl::EqualsIgnoreCase(name, unit.name))
      return unit.bytes;
  return 0;
}

} // namespace

absl::StatusOr<uint64_t> parseByteSize(std::string_view text) {
  absl::string_view typed = absl::StripAsciiWhitespace({text.data(), text.size()});
  double number = 0;
  auto [end, error] = std::from_chars(typed.begin(), typed.end(), number, std::chars_format::fixed);
  uint64_t unitBytes = getUnitBytes(absl::StripLeadingAsciiWhitespace(typed.substr(end - typed.begin())));
  if (error != std::errc() || !absl::ascii_isdigit(typed.front()) || unitBytes == 0)
    return absl::InvalidArgumentError(
        absl::StrCat("'", typed, "' is not a size; write a number and a unit, such as 512MiB or 10GiB"));
  double bytes = number * static_cast<double>(unitBytes);
  if (bytes >= 0x1p62)
    return absl::InvalidArgumentError(absl::StrCat("the size '", typed, "' is too large"));
  return std::llround(bytes);
}

std::string formatByteSize(uint64_t bytes) {
  for (const Unit &unit : kBinaryUnits) {
    if (bytes < unit.bytes)
      continue;
    int64_t tenths = std::llround(10 * static_cast<double>(bytes) / static_cast<double>(unit.bytes));
    return absl::StrCat(tenths / 10, tenths % 10 == 0 ? "" : absl::StrCat(".", tenths % 10), " ", unit.name);
  }
  return "0 B";
}

} // namespace kiln
