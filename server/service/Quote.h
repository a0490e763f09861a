#pragma once

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <string>

namespace kiln {

/// A user's text in quotes, as one short line of printable ASCII, for a log or a status message.
inline std::string quoteText(const std::string &text) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("'", absl::CHexEscape(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

} // namespace kiln
