/// Reads a file of settings, one a line. Blank lines and those that start with `#` are left out. A byte-order mark and
/// CRLF line ends make no difference.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace kiln {

struct FileLine {
  /// `FILE:LINE`, for messages.
  std::string place;
  /// With no white space around it.
  std::string text;

  bool operator==(const FileLine &) const = default;
};

/// `what` names the kind of file in an error, which never quotes the file's contents.
absl::StatusOr<std::vector<FileLine>> readLineFile(const std::string &path, const char *what);

} // namespace kiln
