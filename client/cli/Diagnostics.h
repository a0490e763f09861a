#pragma once

#include "kiln/v1/compiler_service.pb.h"

#include <string>

namespace kiln {

/// Every diagnostic of `response` as a compiler prints it: `FILE:LINE:COL: error: MESSAGE`, the source line, a caret,
/// and then its notes. One that several targets share appears once; one that some targets lack ends with `[TARGETS]`.
std::string formatDiagnostics(const v1::CompileResponse &response, bool color);

} // namespace kiln
