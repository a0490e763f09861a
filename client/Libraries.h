/// Getting libraries from the service. All of it is thread-safe.
#pragma once

#include "client/Client.h"

namespace kiln {

/// Moves the shared object out of the reply to a request for the kind LIBRARY. If the module did not compile, the error
/// is ABORTED and has the diagnostics, one a line.
absl::StatusOr<std::string> takeLibrary(v1::CompileResponse &response);

/// What `Context::setCompiler` takes, for libraries that were built with `--jit`. `client` must outlive it. A compile
/// that takes longer than `timeout` fails.
std::function<absl::StatusOr<std::string>(const v1::CompileRequest &)>
makeLibraryCompiler(Client &client, absl::Duration timeout = absl::InfiniteDuration());

} // namespace kiln
