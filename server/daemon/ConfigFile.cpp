#include "server/daemon/ConfigFile.h"

#include "support/LineFile.h"

#include <absl/strings/ascii.h>

namespace kiln {
namespace {

absl::string_view unquote(absl::string_view value) {
  bool quoted = value.size() >= 2 && value.front() == value.back() && (value.front() == '"' || value.front() == '\'');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

} // namespace

absl::StatusOr<std::vector<ConfigLine>> readConfigFile(const std::string &path) {
  absl::StatusOr<std::vector<FileLine>> lines = readLineFile(path, "config file");
  if (!lines.ok())
    return lines.status();
  std::vector<ConfigLine> settings;
  for (const auto &[place, text] : *lines) {
    absl::string_view line = text;
    size_t equals = line.find('=');
    if (equals == absl::string_view::npos)
      return absl::InvalidArgumentError(place + ": expected `key = value`");
    settings.push_back({.place = place,
                        .key = std::string(absl::StripAsciiWhitespace(line.substr(0, equals))),
                        .value = std::string(unquote(absl::StripAsciiWhitespace(line.substr(equals + 1))))});
  }
  return settings;
}

} // namespace kiln
