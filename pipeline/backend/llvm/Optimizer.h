#pragma once

#include "pipeline/backend/Author.h"

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

namespace kiln {

/// Optimises `module` at the level that `machine` was made for.
void optimizeModule(llvm::Module &module, llvm::TargetMachine &machine, Author author);

} // namespace kiln
