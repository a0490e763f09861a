#pragma once

#include "kiln/v1/compiler_service.pb.h"
#include "support/FileDescriptor.h"

#include <absl/status/status.h>

#include <string>

namespace kiln {

/// A gRPC server in a process of its own that answers every `Compile` at once with one response: the least that a hit
/// could cost. It ends with this object. Create it before anything uses gRPC, which does not survive a fork.
class EmptyService {
public:
  explicit EmptyService(const std::string &address);

  /// Returns once it listens. Call it once.
  absl::Status serve(const v1::CompileResponse &response);

private:
  /// Carries the response one way and a byte that means "ready" the other. The child exits when it is closed.
  FileDescriptor control;
};

} // namespace kiln
