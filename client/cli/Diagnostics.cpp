#include "client/cli/Diagnostics.h"

#include "client/cli/Text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

namespace kiln {
namespace {

/// A word, and the terminal's code for its colour.
struct Label {
  const char *text;
  const char *style;
};

constexpr Label kError = {"error:", "1;31"};
constexpr Label kWarning = {"warning:", "1;35"};
constexpr Label kRemark = {"remark:", "1;34"};
constexpr Label kNote = {"note:", "1;36"};
constexpr Label kCaret = {"^", "1;32"};

Label getLabel(v1::Severity severity) {
  if (severity == v1::SEVERITY_WARNING)
    return kWarning;
  return severity == v1::SEVERITY_REMARK ? kRemark : kError;
}

std::string paint(Label label, bool color) {
  return color ? absl::StrCat("\x1b[", label.style, "m", label.text, "\x1b[0m") : label.text;
}

std::string formatPlace(const v1::Location &location) {
  if (location.file().empty())
    return "";
  std::string place = escapeText(location.file());
  if (location.line() > 0)
    absl::StrAppend(&place, ":", location.line());
  if (location.line() > 0 && location.column() > 0)
    absl::StrAppend(&place, ":", location.column());
  return place + ": ";
}

std::string formatEntry(const v1::Location &location, Label label, const std::string &message, bool color) {
  std::string text = absl::StrCat(formatPlace(location), paint(label, color), " ", escapeText(message), "\n");
  if (location.excerpt().empty())
    return text;
  absl::StrAppend(&text, escapeText(location.excerpt()), "\n");
  if (location.column() > 0)
    absl::StrAppend(&text, getBlanksUnder(location.excerpt().substr(0, location.excerpt_offset())),
                    paint(kCaret, color), "\n");
  return text;
}

std::string formatDiagnostic(const v1::Diagnostic &diagnostic, const std::string &suffix, bool color) {
  std::string text =
      formatEntry(diagnostic.location(), getLabel(diagnostic.severity()), diagnostic.message() + suffix, color);
  for (const v1::Note &note : diagnostic.notes())
    text += formatEntry(note.location(), kNote, note.message(), color);
  return text;
}

/// A diagnostic, and the targets that have it.
struct Finding {
  const v1::Diagnostic *diagnostic;
  std::vector<std::string> targets;
};

/// In the order in which they first appear.
std::vector<Finding> mergeFindings(const v1::CompileResponse &response) {
  std::vector<Finding> findings;
  std::map<std::string, size_t> indices;
  for (const v1::Result &result : response.results()) {
    for (const v1::Diagnostic &diagnostic : result.diagnostics()) {
      auto [index, isNew] = indices.try_emplace(diagnostic.SerializeAsString(), findings.size());
      if (isNew)
        findings.push_back({&diagnostic, {result.target()}});
      else if (auto &targets = findings[index->second].targets; targets.back() != result.target())
        targets.push_back(result.target());
    }
  }
  return findings;
}

} // namespace

std::string formatDiagnostics(const v1::CompileResponse &response, bool color) {
  std::string text;
  for (const v1::Diagnostic &diagnostic : response.diagnostics())
    text += formatDiagnostic(diagnostic, "", color);
  for (const auto &[diagnostic, targets] : mergeFindings(response)) {
    bool universal = std::ssize(targets) == response.results_size();
    text += formatDiagnostic(*diagnostic, universal ? "" : " [" + absl::StrJoin(targets, ", ") + "]", color);
  }
  for (const v1::Result &bundle : response.bundles()) {
    for (const v1::Diagnostic &diagnostic : bundle.diagnostics())
      text += formatDiagnostic(diagnostic, " [bundle of " + bundle.target() + "]", color);
  }
  return text;
}

} // namespace kiln
