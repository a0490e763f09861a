/// Reading the files that the user names and writing the results. All of it is thread-safe. Errors are
/// INVALID_ARGUMENT, since the remedy is the user's, and give the path and the cause.
#pragma once

#include <absl/status/statusor.h>

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

/// As a path, this means standard input or standard output.
inline constexpr char kStandardStream[] = "-";

/// Reads to the end, so a pipe will do.
absl::StatusOr<std::string> readFile(const std::string &path);

/// A device and an inode.
using FileId = std::pair<dev_t, ino_t>;

/// The regular file that reading `path` would read, by whatever links.
std::optional<FileId> identifyFile(const std::string &path);

struct OutputFile {
  std::string path;
  std::string_view contents;
};

/// Writes every file under a temporary name and then renames them all, so no reader sees part of one, and a failure
/// leaves none of them. A path that is a device, a pipe or a symbolic link is written through, not replaced.
absl::Status writeFiles(const std::vector<OutputFile> &files);

/// False, with the cause in `errno`, unless all of `bytes` were written.
bool writeAll(int descriptor, std::string_view bytes);

} // namespace kiln
