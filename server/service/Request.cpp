#include "server/service/Request.h"

#include "pipeline/target/VulkanEnvironment.h"
#include "support/ByteSize.h"
#include "support/Version.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>

namespace kiln {
namespace {

constexpr uint32_t kHighestOptLevel = 3;

/// The name is repeated in every diagnostic. This is Linux's limit for a path.
constexpr size_t kMaxFileNameBytes = 4096;

/// A field from a newer client may be one that changes the code.
absl::Status checkFieldsAreKnown(const google::protobuf::Message &message, const char *what) {
  const google::protobuf::UnknownFieldSet &unknown = message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty())
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("unknown ", what, " number ", unknown.field(0).number(),
                                                 "; this server is Kiln ", getVersion(), ", and may need an upgrade"));
}

absl::StatusOr<v1::Options> resolveOptions(v1::Options options) {
  if (absl::Status status = checkFieldsAreKnown(options, "option"); !status.ok())
    return status;
  if (!options.has_opt_level())
    options.set_opt_level(kHighestOptLevel);
  if (options.opt_level() > kHighestOptLevel)
    return absl::InvalidArgumentError(
        absl::StrCat("there is no optimisation level ", options.opt_level(), "; the highest is ", kHighestOptLevel));
  absl::StatusOr<Target> host = Target::parse(options.host().empty() ? "x86-64" : options.host());
  if (!host.ok())
    return absl::InvalidArgumentError(absl::StrCat("for the host: ", host.status().message()));
  if (host->getFamily() != Family::Cpu)
    return absl::InvalidArgumentError("the host must be a CPU, such as x86-64 or aarch64, not " + host->getName());
  options.set_host(host->getName());
  if (absl::Status status = checkFieldsAreKnown(options.vulkan_env(), "Vulkan environment field"); !status.ok())
    return status;
  absl::StatusOr<v1::VulkanEnvironment> environment = resolveVulkanEnvironment(options.vulkan_env());
  if (!environment.ok())
    return environment.status();
  *options.mutable_vulkan_env() = *std::move(environment);
  return options;
}

absl::StatusOr<std::set<v1::ArtifactKind>> resolveKinds(const v1::CompileRequest &request) {
  std::set<v1::ArtifactKind> kinds;
  for (int kind : request.kinds()) {
    if (!v1::ArtifactKind_IsValid(kind) || kind == v1::ARTIFACT_KIND_UNSPECIFIED)
      return absl::InvalidArgumentError(
          absl::StrCat("unknown artifact kind ", kind, "; GetCapabilities lists those of this server"));
    kinds.insert(static_cast<v1::ArtifactKind>(kind));
  }
  if (kinds.empty())
    kinds.insert(v1::ARTIFACT_KIND_BINARY);
  if (kinds.contains(v1::ARTIFACT_KIND_LIBRARY))
    kinds.insert(v1::ARTIFACT_KIND_HEADER);
  return kinds;
}

absl::StatusOr<std::vector<Target>> resolveTargets(const v1::CompileRequest &request) {
  std::vector<Target> targets;
  std::set<std::string> seen;
  for (const std::string &name : request.targets()) {
    absl::StatusOr<Target> target = Target::parse(name);
    if (!target.ok())
      return target.status();
    if (seen.insert(target->getName()).second)
      targets.push_back(*std::move(target));
  }
  return targets;
}

} // namespace

absl::StatusOr<Request> resolveRequest(const v1::CompileRequest &request) {
  absl::StatusOr<std::vector<Target>> targets = resolveTargets(request);
  absl::StatusOr<std::set<v1::ArtifactKind>> kinds = resolveKinds(request);
  absl::StatusOr<v1::Options> options = resolveOptions(request.options());
  for (const absl::Status &status :
       {checkFieldsAreKnown(request, "request field"), targets.status(), kinds.status(), options.status()})
    if (!status.ok())
      return status;
  if (request.file_name().size() > kMaxFileNameBytes)
    return absl::InvalidArgumentError(absl::StrCat("the file name is longer than ", kMaxFileNameBytes, " bytes"));

  Request resolved{.fileName = request.file_name().empty() ? "<module>" : request.file_name(),
                   .targets = *std::move(targets),
                   .kinds = *std::move(kinds),
                   .options = *std::move(options),
                   .useCache = !request.no_cache()};
  if (absl::Status status = checkBundles(resolved, resolved.targets); !status.ok() && !resolved.targets.empty())
    return status;
  return resolved;
}

absl::Status checkBundles(const Request &request, const std::vector<Target> &targets) {
  if (request.kinds.contains(v1::ARTIFACT_KIND_FATBIN) &&
      std::ranges::count(targets, Family::Cuda, &Target::getFamily) == 0)
    return absl::InvalidArgumentError("a fatbin needs at least one NVIDIA target, such as sm_90");
  return absl::OkStatus();
}

absl::Status checkModuleSize(uint64_t bytes, uint64_t limit) {
  if (bytes <= limit)
    return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the module has ", bytes, " bytes, and this server takes at most ",
                                                   formatByteSize(limit),
                                                   "; split it, or raise kilnd's --max-module-size"));
}

std::vector<v1::ArtifactKind> getArtifactKinds() {
  std::vector<v1::ArtifactKind> kinds;
  for (int kind = v1::ARTIFACT_KIND_UNSPECIFIED + 1; kind <= v1::ArtifactKind_MAX; ++kind)
    if (v1::ArtifactKind_IsValid(kind))
      kinds.push_back(static_cast<v1::ArtifactKind>(kind));
  return kinds;
}

} // namespace kiln
