/// The daemon's reader of what workers send. A worker has run on its caller's input, so nothing from it is trusted.
#pragma once

#include "kiln/internal/v1/job.pb.h"

#include <absl/status/statusor.h>

#include <string_view>

namespace kiln {

inline constexpr size_t kMaxStageNameBytes = 64;

/// True if `name` is short, and safe to print in a log or on a terminal.
bool isStageName(std::string_view name);

/// Parses a reply, and checks that it keeps the API's promises for `job`. The sizes and digests of its artifacts are
/// computed here, and the fields that are the daemon's to set are cleared. The error says what is wrong with it.
absl::StatusOr<internal::v1::JobResult> readReply(const internal::v1::Job &job, std::string_view bytes);

} // namespace kiln
