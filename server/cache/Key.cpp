#include "server/cache/Key.h"

#include <absl/strings/str_cat.h>

namespace kiln {
namespace {

/// Raise this when the daemon changes what it stores under the same fields. Changes to the compiler are covered by
/// the toolchain's id.
constexpr std::string_view kKeyFormat = "1";

/// The length keeps bytes from moving between neighbouring fields unnoticed.
void addField(std::string &text, const char *label, std::string_view value) {
  absl::StrAppend(&text, label, " ", value.size(), " ");
  text.append(value).push_back('\n');
}

} // namespace

Key computeKey(const KeyFields &fields) {
  std::string text;
  addField(text, "format", kKeyFormat);
  addField(text, "tenant", fields.tenant);
  addField(text, "toolchain", fields.toolchainId);
  if (fields.job.has_bundle()) {
    addField(text, "bundle", std::to_string(fields.job.bundle().kind()));
    for (const internal::v1::BundleJob::Part &part : fields.job.bundle().parts())
      addField(text, "part", part.target());
  } else {
    // A job has no maps and no unknown fields, so equal jobs give equal bytes, and a new option cannot be forgotten.
    addField(text, "job", fields.job.SerializeAsString());
  }
  for (const Digest &input : fields.inputs)
    addField(text, "input", toHex(input));
  return sha256(text);
}

} // namespace kiln
