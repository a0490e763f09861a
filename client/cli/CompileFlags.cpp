#include "client/cli/CompileFlags.h"

#include "client/cli/Files.h"
#include "client/cli/Text.h"
#include "support/Spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

namespace kiln {
namespace {

constexpr char kKindPrefix[] = "ARTIFACT_KIND_";

} // namespace

void CompileFlags::addTo(Command &command) {
  command.addList("-t,--target", "TARGET", targets, "Such as sm_90 or gfx942; by default, the module's own");
  command.addOption("-O", "LEVEL", optLevel, "How hard to optimise, from -O0 to -O3 (the default)");
  command.addFlag("-g", debugInfo, "Add line tables");
  command.addFlag("--ftz", ftz, "Let f32 arithmetic treat subnormal numbers as zero");
  command.addFlag("--fast-math", fastMath, "Let floating-point code be reassociated and approximated");
  command.addFlag("--bare-pointers", barePointers, "Pass each memref to a kernel as one pointer");
  command.addFlag("--no-cache", noCache, "Compile afresh, and neither read nor write the cache");
}

absl::StatusOr<v1::CompileRequest> CompileFlags::makeRequest() const {
  v1::CompileRequest request;
  for (const std::string &target : targets)
    request.add_targets(escapeInvalidUtf8(target));
  request.set_no_cache(noCache);

  v1::Options &options = *request.mutable_options();
  if (!optLevel.empty()) {
    if (optLevel.size() > 1 || optLevel < "0" || optLevel > "3")
      return absl::InvalidArgumentError("unknown optimisation level '-O" + optLevel + "'; use -O0, -O1, -O2 or -O3");
    options.set_opt_level(optLevel.front() - '0');
  }
  options.set_debug_info(debugInfo);
  options.set_ftz(ftz);
  options.set_fast_math(fastMath);
  options.set_bare_pointers(barePointers);
  return request;
}

std::vector<std::string> getKindNames() {
  std::vector<std::string> names;
  for (int kind = v1::ARTIFACT_KIND_BINARY; kind <= v1::ArtifactKind_MAX; ++kind) {
    if (v1::ArtifactKind_IsValid(kind))
      names.push_back(absl::AsciiStrToLower(absl::StripPrefix(v1::ArtifactKind_Name(kind), kKindPrefix)));
  }
  return names;
}

absl::StatusOr<v1::ArtifactKind> parseKind(const std::string &name) {
  v1::ArtifactKind kind;
  if (v1::ArtifactKind_Parse(kKindPrefix + absl::AsciiStrToUpper(name), &kind) && kind != v1::ARTIFACT_KIND_UNSPECIFIED)
    return kind;
  std::vector<std::string> names = getKindNames();
  std::string hint = suggestNearest(name, names);
  return absl::InvalidArgumentError("unknown kind '" + name + "'" +
                                    (hint.empty() ? "; the kinds are " + absl::StrJoin(names, ", ") : hint));
}

std::string getInputName(const std::string &path) {
  return path == kStandardStream ? "<stdin>" : escapeInvalidUtf8(path);
}

absl::Status loadModule(const std::string &path, v1::CompileRequest &request) {
  absl::StatusOr<std::string> contents = readFile(path);
  if (!contents.ok())
    return contents.status();
  request.set_module(*std::move(contents));
  request.set_file_name(getInputName(path));
  return absl::OkStatus();
}

} // namespace kiln
