#include "support/Sha256.h"

#include <absl/strings/escaping.h>
#include <openssl/sha.h>

namespace kiln {

Digest sha256(std::string_view bytes) {
  Digest digest;
  SHA256(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(), digest.data());
  return digest;
}

std::string toHex(const Digest &digest) {
  return absl::BytesToHexString({reinterpret_cast<const char *>(digest.data()), digest.size()});
}

} // namespace kiln
