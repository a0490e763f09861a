/// What names a result: a digest of all that it depends on, and of nothing else. The functions are thread-safe.
#pragma once

#include "kiln/internal/v1/job.pb.h"
#include "support/Sha256.h"

#include <span>
#include <string_view>

namespace kiln {

using Key = Digest;

struct KeyFields {
  /// Tenants share no entries. Empty where there is only one.
  std::string_view tenant = {};
  std::string_view toolchainId;
  /// With its options resolved. The binaries of a bundle's parts are left out, because `inputs` stands for them.
  const internal::v1::Job &job;
  /// The digest of the module, or the keys of a bundle's parts.
  std::span<const Digest> inputs;
};

Key computeKey(const KeyFields &fields);

} // namespace kiln
