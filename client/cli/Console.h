/// The program's standard output and standard error. Each call is one write, so threads do not mix within one.
#pragma once

#include "client/cli/ExitStatus.h"

#include <absl/status/status.h>

#include <string_view>

namespace kiln {

/// True if standard error is a terminal that can redraw a line.
bool isInteractive();

/// True if it also wants colour; see no-color.org.
bool wantsColor();

/// Writes what was asked for to standard output. A failure to write is reported.
[[nodiscard]] ExitStatus printOutput(std::string_view text);

/// Writes to standard error.
void printMessage(std::string_view text);

/// Prints `kiln: error: MESSAGE`, escaped, and returns the exit status that it calls for.
[[nodiscard]] ExitStatus reportError(const absl::Status &error);

/// The same for an error that is not the client library's, and returns `status`.
[[nodiscard]] ExitStatus reportError(const absl::Status &error, ExitStatus status);

} // namespace kiln
