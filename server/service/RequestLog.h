/// The log's one line for each compile call. It never holds a module's text, or a diagnostic, which may quote it.
#pragma once

#include "kiln/v1/compiler_service.pb.h"

#include <absl/status/statusor.h>

#include <chrono>
#include <string>

namespace kiln {

struct RequestRecord {
  std::string id = makeRequestId();
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::string peer;
  std::string fileName = {};
  uint64_t moduleBytes = 0;

  /// 16 hexadecimal digits that no other call to this daemon has, and hardly one to any other. Thread-safe.
  static std::string makeRequestId();
};

/// Thread-safe.
void logRequest(const RequestRecord &record, const absl::StatusOr<v1::CompileResponse> &response);

} // namespace kiln
