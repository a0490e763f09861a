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

/// The line `kiln: note: TEXT`, escaped.
std::string formatNote(const std::string &text);

/// The note that leads to a call in the server's log, or nothing if `id` is empty.
std::string formatRequestId(const std::string &id);

/// Prints `kiln: error: MESSAGE`, escaped, and any request id. Returns the exit status that it calls for.
[[nodiscard]] ExitStatus reportError(const absl::Status &error);

/// The same for an error that is not the client library's, and returns `status`.
[[nodiscard]] ExitStatus reportError(const absl::Status &error, ExitStatus status);

} // namespace kiln
