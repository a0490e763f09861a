#pragma once

#include "client/cli/CommandLine.h"
#include "kiln/v1/compiler_service.pb.h"

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace kiln {

/// The flags of every command that compiles: the targets, and whatever changes the code.
class CompileFlags {
public:
  /// This object must stay where it is until `command` has been parsed.
  void addTo(Command &command);

  /// A request with no module and no kinds. Targets are left for the server to check, since it may know newer ones.
  absl::StatusOr<v1::CompileRequest> makeRequest() const;

private:
  std::vector<std::string> targets;
  std::string optLevel;
  bool debugInfo = false;
  bool ftz = false;
  bool fastMath = false;
  bool barePointers = false;
  bool noCache = false;
};

/// The names that `--emit` takes, such as `binary`.
std::vector<std::string> getKindNames();

/// Takes one of those names in any letter case. The error is INVALID_ARGUMENT, and has the nearest one.
absl::StatusOr<v1::ArtifactKind> parseKind(const std::string &name);

/// What diagnostics call the input at `path`.
std::string getInputName(const std::string &path);

/// Puts the module at `path`, and its name, in `request`.
absl::Status loadModule(const std::string &path, v1::CompileRequest &request);

} // namespace kiln
