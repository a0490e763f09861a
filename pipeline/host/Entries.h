/// The public functions of a module, as a library offers them.
#pragma once

#include "kiln/v1/entry.pb.h"

#include <mlir/IR/BuiltinOps.h>

#include <vector>

namespace kiln {

/// On a function: its position among the entries.
inline constexpr llvm::StringLiteral kEntryAttribute = "kiln.entry";

/// Describes and marks each public function whose types an entry can have, and warns of the others. Call it while the
/// functions still have the types that the user wrote. Fails if there is none.
mlir::FailureOr<std::vector<v1::Entry>> findEntries(mlir::ModuleOp module);

/// Says which arguments are written. Call it once they are memrefs, and while the kernels are still in the module.
void markWrittenArguments(mlir::ModuleOp module, std::vector<v1::Entry> &entries);

/// The entry's position, if `function` is one.
std::optional<int64_t> getEntryIndex(mlir::Operation *function);

} // namespace kiln
