#pragma once

#include "client/Client.h"

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

namespace kiln {

/// What came of compiling one file.
struct Answer {
  absl::StatusOr<v1::CompileResponse> response;
  /// False if the file could not be read.
  bool wasSent = false;
  absl::Duration time;
  /// Empty unless a reproducer needs it.
  v1::CompileRequest request;
};

/// Sends `prototype` with each of the files at `paths`, `width` at a time, and shows the progress on a terminal.
/// `deliver` runs on the calling thread, in the files' order, and may print. If it returns false, no more files are
/// sent or delivered.
void compileFiles(Client &client, const v1::CompileRequest &prototype, const std::vector<std::string> &paths,
                  size_t width, absl::FunctionRef<bool(const std::string &path, Answer)> deliver);

} // namespace kiln
