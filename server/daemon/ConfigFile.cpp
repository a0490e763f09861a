#include "server/daemon/ConfigFile.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <fstream>

namespace kiln {
namespace {

absl::string_view unquote(absl::string_view value) {
  bool quoted = value.size() >= 2 && value.front() == value.back() && (value.front() == '"' || value.front() == '\'');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

} // namespace

absl::StatusOr<std::vector<ConfigLine>> readConfigFile(const std::string &path) {
  std::ifstream file(path);
  std::vector<ConfigLine> lines;
  std::string text;
  for (int number = 1; std::getline(file, text); ++number) {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
      return absl::InvalidArgumentError(path + " is UTF-16; save it as UTF-8");
    absl::string_view line = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
    if (line.empty() || line.front() == '#')
      continue;
    std::string place = absl::StrCat(path, ":", number);
    size_t equals = line.find('=');
    if (equals == absl::string_view::npos)
      return absl::InvalidArgumentError(place + ": expected `key = value`");
    lines.push_back({.place = place,
                     .key = std::string(absl::StripAsciiWhitespace(line.substr(0, equals))),
                     .value = std::string(unquote(absl::StripAsciiWhitespace(line.substr(equals + 1))))});
  }
  if (!file.eof())
    return absl::ErrnoToStatus(errno, "cannot read the config file " + path);
  return lines;
}

} // namespace kiln
