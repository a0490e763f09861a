/// Reads a config file: a LineFile with one `key = value` a line. A value may stand in quotes.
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
