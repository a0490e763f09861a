#include "pipeline/common/Diagnostics.h"

#include "pipeline/common/Locations.h"
#include "pipeline/common/Text.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr size_t kMaxMessageBytes = 4000;
constexpr size_t kMaxExcerptBytes = 240;

std::string getMessage(const Diagnostic &diagnostic) {
  std::string message = StringRef(diagnostic.str()).trim().str();
  if (message.size() > kMaxMessageBytes)
    message.replace(kMaxMessageBytes, std::string::npos, "...");
  return toUtf8(message);
}

v1::Severity convert(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Error:
    return v1::SEVERITY_ERROR;
  case DiagnosticSeverity::Warning:
    return v1::SEVERITY_WARNING;
  case DiagnosticSeverity::Note:
  case DiagnosticSeverity::Remark:
    break;
  }
  return v1::SEVERITY_REMARK;
}

} // namespace

DiagnosticCollector::DiagnosticCollector(MLIRContext &context, StringRef text, v1::Result &result)
    : result(result), handler(&context, [this](Diagnostic &diagnostic) { add(diagnostic); }) {
  source.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, kSubmittedName, /*RequiresNullTerminator=*/false),
                            SMLoc());
}

v1::Location DiagnosticCollector::describe(FileLineColLoc place) {
  v1::Location location;
  location.set_submitted(!place || place.getFilename() == kSubmittedName);
  if (!place)
    return location;
  location.set_line(place.getLine());
  location.set_column(place.getColumn());
  if (!location.submitted()) {
    location.set_file(toUtf8(place.getFilename().getValue().take_front(kMaxMessageBytes)));
    return location;
  }

  SMLoc start = place.getLine() ? source.FindLocForLineAndColumn(source.getMainFileID(), place.getLine(), 1) : SMLoc();
  if (!start.isValid())
    return location;
  const char *end = source.getMemoryBuffer(source.getMainFileID())->getBufferEnd();
  StringRef line = StringRef(start.getPointer(), end - start.getPointer()).split('\n').first.rtrim('\r');
  size_t offset = std::min<size_t>(std::max(place.getColumn(), 1U) - 1, line.size());
  std::string before = toUtf8(line.take_front(offset).take_back(kMaxExcerptBytes / 2));
  location.set_excerpt_offset(before.size());
  location.set_excerpt(before + toUtf8(line.substr(offset, kMaxExcerptBytes - std::min(offset, kMaxExcerptBytes / 2))));
  return location;
}

void DiagnosticCollector::add(Diagnostic &diagnostic) {
  bool firstError = !errors && diagnostic.getSeverity() == DiagnosticSeverity::Error;
  errors |= firstError;
  if (result.diagnostics_size() >= kMaxDiagnostics && !firstError)
    return;

  v1::Diagnostic &added = *result.add_diagnostics();
  added.set_severity(convert(diagnostic.getSeverity()));
  added.set_message(getMessage(diagnostic));
  *added.mutable_location() = describe(findSubmittedPlace(diagnostic.getLocation()));
  if (FileLineColLoc own = findOwnPlace(diagnostic.getLocation())) {
    v1::Note &note = *added.add_notes();
    note.set_message("the module gives this as its origin");
    *note.mutable_location() = describe(own);
  }
  for (Diagnostic &attached : diagnostic.getNotes()) {
    if (added.notes_size() == kMaxNotes)
      break;
    v1::Note &note = *added.add_notes();
    note.set_message(getMessage(attached));
    // MLIR gives a note that has no place of its own that of its diagnostic.
    if (attached.getLocation() == diagnostic.getLocation())
      continue;
    if (FileLineColLoc place = findSubmittedPlace(attached.getLocation()))
      *note.mutable_location() = describe(place);
    else if (FileLineColLoc own = findOwnPlace(attached.getLocation()))
      *note.mutable_location() = describe(own);
  }
  if (result.diagnostics_size() == kMaxDiagnostics)
    added.add_notes()->set_message("further diagnostics are left out");
}

} // namespace kiln
