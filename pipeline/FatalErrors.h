#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace kiln {

/// Reports a message with which LLVM gave up. If it is about an intrinsic, which mostly means that the chip lacks the
/// instruction, the error stands at the op of `device` that asked for it. Otherwise it stands at `fallback`. `device`
/// may be null.
void reportFatalError(mlir::ModuleOp device, mlir::Location fallback, llvm::StringRef message);

} // namespace kiln
