/// A request's options, checked and brought to the one spelling that goes into keys.
#pragma once

#include "kiln/v1/options.pb.h"
#include "pipeline/target/Target.h"

#include <absl/status/statusor.h>

#include <set>

namespace kiln {

/// INVALID_ARGUMENT if `message` has a field from a newer client, which may be one that changes the code.
absl::Status checkFieldsAreKnown(const google::protobuf::Message &message, const char *what);

/// Fills in every default that does not depend on the target. The error is INVALID_ARGUMENT.
absl::StatusOr<v1::Options> resolveOptions(v1::Options options, const std::set<v1::ArtifactKind> &kinds);

/// Leaves out the options that cannot affect a job, so that requests that differ only in those share its result.
v1::Options narrowOptions(v1::Options options, const Target &target, const std::set<v1::ArtifactKind> &kinds);

} // namespace kiln
