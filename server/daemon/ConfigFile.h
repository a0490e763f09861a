/// Reads a config file: one `key = value` a line, with blank lines and lines that start with `#` between them. A value
/// may stand in quotes. A byte-order mark and CRLF line ends make no difference.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace kiln {

struct ConfigLine {
  /// `FILE:LINE`, for messages.
  std::string place;
  std::string key;
  std::string value;
};

absl::StatusOr<std::vector<ConfigLine>> readConfigFile(const std::string &path);

} // namespace kiln
