#pragma once

#include "kiln/v1/result.pb.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Diagnostics.h>

namespace kiln {

/// While it lives, turns a context's diagnostics into those of a result. Unlike MLIR's own handlers it opens no file.
class DiagnosticCollector {
public:
  /// The most diagnostics in one result, and the most notes on one of them.
  static constexpr int kMaxDiagnostics = 100;
  static constexpr int kMaxNotes = 16;

  /// `text` is what submitted locations point into; it is empty for bytecode.
  DiagnosticCollector(mlir::MLIRContext &context, llvm::StringRef text, v1::Result &result);

  bool hasErrors() const { return errors; }

private:
  void add(mlir::Diagnostic &diagnostic);
  v1::Location describe(mlir::FileLineColLoc place);

  llvm::SourceMgr source;
  v1::Result &result;
  bool errors = false;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace kiln
