#include "client/cli/Console.h"

#include "client/RequestId.h"
#include "client/cli/Files.h"
#include "client/cli/Text.h"

#include <absl/strings/str_split.h>

#include <unistd.h>

#include <cstdlib>

namespace kiln {

bool isInteractive() { return ::isatty(STDERR_FILENO) && absl::NullSafeStringView(std::getenv("TERM")) != "dumb"; }

bool wantsColor() { return isInteractive() && absl::NullSafeStringView(std::getenv("NO_COLOR")).empty(); }

ExitStatus printOutput(std::string_view text) {
  absl::Status status = writeFiles({{.path = kStandardStream, .contents = text}});
  return status.ok() ? ExitStatus::Done : reportError(status);
}

void printMessage(std::string_view text) { writeAll(STDERR_FILENO, text); }

std::string formatNote(const std::string &text) { return "kiln: note: " + escapeText(text) + '\n'; }

std::string formatRequestId(const std::string &id) { return id.empty() ? "" : formatNote("request id " + id); }

ExitStatus reportError(const absl::Status &error) { return reportError(error, getExitStatus(error)); }

ExitStatus reportError(const absl::Status &error, ExitStatus status) {
  std::string text = "kiln: error: ";
  const char *indent = "";
  for (absl::string_view line : absl::StrSplit(error.message(), '\n'))
    text += std::exchange(indent, "  ") + escapeText(std::string(line)) + '\n';
  printMessage(text + formatRequestId(getRequestId(error)));
  return status;
}

} // namespace kiln
