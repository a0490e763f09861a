#include "client/runtime/vulkan/Printing.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include <bit>

namespace kiln::vulkan {
namespace {

constexpr size_t kHeaderWords = 2;

/// Abseil checks the conversion against the argument's type, and takes the size from that type alone.
template <typename Value>
bool append(std::string &text, const std::string &conversion, Value value) {
  return absl::FormatUntyped(&text, absl::UntypedFormatSpec(conversion), {absl::FormatArg(value)});
}

bool appendArgument(std::string &text, const std::string &conversion, uint64_t bits, bool isSingle) {
  char letter = conversion.back();
  if (absl::StrContains("fFeEgGaA", letter))
    return append(text, conversion,
                  isSingle ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits));
  if (letter == 'p')
    return append(text, conversion, reinterpret_cast<void *>(bits));
  unsigned unused = absl::StrContains(conversion, "ll")   ? 0
                    : absl::StrContains(conversion, "hh") ? 56
                    : absl::StrContains(conversion, 'h')  ? 48
                                                          : 32;
  if (letter == 'd' || letter == 'i' || letter == 'c')
    return append(text, conversion, static_cast<int64_t>(bits << unused) >> unused);
  return append(text, conversion, bits << unused >> unused);
}

/// Takes the arguments from the front of `words`.
bool appendRecord(std::string &text, std::string_view format, uint32_t singles, std::span<const uint32_t> &words) {
  for (size_t start = format.find('%'); start != std::string_view::npos; start = format.find('%')) {
    size_t end = format.find_first_not_of("-+ #0123456789.hl", start + 1);
    if (end == std::string_view::npos)
      return false;
    text += format.substr(0, start);
    std::string conversion(format.substr(start, end + 1 - start));
    format.remove_prefix(end + 1);
    if (conversion == "%%") {
      text += '%';
      continue;
    }
    if (words.size() < 2 || !appendArgument(text, conversion, uint64_t{words[1]} << 32 | words[0], singles & 1))
      return false;
    words = words.subspan(2);
    singles >>= 1;
  }
  text += format;
  return true;
}

} // namespace

Printed formatRecords(std::span<const uint32_t> buffer, std::span<const std::string> formats) {
  Printed printed;
  std::span<const uint32_t> words = buffer.subspan(1);
  while (printed.isComplete && words.size() >= kHeaderWords && words[0] != 0) {
    uint32_t number = words[0];
    uint32_t singles = words[1];
    words = words.subspan(kHeaderWords);
    printed.isComplete = number <= formats.size() && appendRecord(printed.text, formats[number - 1], singles, words);
  }
  printed.isComplete &= buffer[0] == buffer.size() - 1 - words.size();
  return printed;
}

} // namespace kiln::vulkan
