#include "support/Sha256.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

#include <cstdlib>

namespace kiln {

Digest sha256(std::string_view bytes) {
  // `SHA256` would look the algorithm up each time, which takes longer than hashing a key.
  static const EVP_MD *algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Digest digest;
  if (!EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, algorithm, nullptr))
    std::abort();
  return digest;
}

std::string toHex(const Digest &digest) {
  return absl::BytesToHexString({reinterpret_cast<const char *>(digest.data()), digest.size()});
}

} // namespace kiln
