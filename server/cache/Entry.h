/// The form in which a result is stored outside the process. The functions are thread-safe.
///
///   8 bytes   "KILNJOB\n"
///   4 bytes   the format's version, 1, little-endian
///   32 bytes  the key, so that an entry under another name is not believed
///   the rest  one zstd frame that states its size and holds a serialised message: a JobResult, or the History
///   32 bytes  SHA-256 of all that comes before
#pragma once

#include "server/cache/Key.h"

#include <absl/status/statusor.h>

#include <string>

namespace kiln {

absl::StatusOr<std::string> encodeEntry(const Key &key, const google::protobuf::MessageLite &message);

/// Takes any bytes. DATA_LOSS means that they are damaged, of another version, or for another key.
absl::Status decodeEntry(const Key &key, std::string_view entry, google::protobuf::MessageLite &message);
absl::StatusOr<internal::v1::JobResult> decodeEntry(const Key &key, std::string_view entry);

} // namespace kiln
