#include "server/cache/Entry.h"

#include <absl/strings/str_cat.h>
#include <zstd.h>

#include <climits>

namespace kiln {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kMagic = "KILNJOB\n";
constexpr std::string_view kVersion = "\1\0\0\0"sv;

/// A miss waits for its entry to be written, so speed counts for more than size.
constexpr int kCompressionLevel = 1;

std::string_view asBytes(const Digest &digest) {
  return {reinterpret_cast<const char *>(digest.data()), digest.size()};
}

bool consume(std::string_view &bytes, std::string_view start) {
  if (!bytes.starts_with(start))
    return false;
  bytes.remove_prefix(start.size());
  return true;
}

} // namespace

absl::StatusOr<std::string> encodeEntry(const Key &key, const google::protobuf::MessageLite &message) {
  std::string plain = message.SerializeAsString();
  std::string entry = std::string(kMagic).append(kVersion).append(asBytes(key));
  size_t headerBytes = entry.size();
  size_t room = ZSTD_compressBound(plain.size());
  entry.resize(headerBytes + room + sizeof(Digest));
  size_t size = ZSTD_compress(entry.data() + headerBytes, room, plain.data(), plain.size(), kCompressionLevel);
  if (ZSTD_isError(size))
    return absl::InternalError(absl::StrCat("cannot compress an entry: ", ZSTD_getErrorName(size)));
  entry.resize(headerBytes + size);
  entry.append(asBytes(sha256(entry)));
  return entry;
}

absl::Status decodeEntry(const Key &key, std::string_view entry, google::protobuf::MessageLite &message) {
  std::string_view rest = entry;
  if (!consume(rest, kMagic))
    return absl::DataLossError("it is not an entry");
  if (!consume(rest, kVersion))
    return absl::DataLossError("it has another format version");
  if (!consume(rest, asBytes(key)))
    return absl::DataLossError("it is for another key");
  if (rest.size() < sizeof(Digest) || !rest.ends_with(asBytes(sha256(entry.substr(0, entry.size() - sizeof(Digest))))))
    return absl::DataLossError("its checksum is wrong");
  rest.remove_suffix(sizeof(Digest));

  // zstd's values for "unknown" and "error" are above the limit too.
  uint64_t size = ZSTD_getFrameContentSize(rest.data(), rest.size());
  if (size > INT_MAX)
    return absl::DataLossError("its size is invalid");
  auto plain = std::make_unique_for_overwrite<char[]>(size);
  if (ZSTD_decompress(plain.get(), size, rest.data(), rest.size()) != size ||
      !message.ParseFromArray(plain.get(), static_cast<int>(size)))
    return absl::DataLossError("its contents cannot be read");
  return absl::OkStatus();
}

absl::StatusOr<internal::v1::JobResult> decodeEntry(const Key &key, std::string_view entry) {
  internal::v1::JobResult result;
  if (absl::Status status = decodeEntry(key, entry, result); !status.ok())
    return status;
  return result;
}

} // namespace kiln
