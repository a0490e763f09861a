#pragma once

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace kiln {

/// For AVX2, LLVM 22 splits a masked load that is wider than a register. If it only then finds that the mask of one
/// part is all false, it loads that part whole, or crashes. This keeps it from finding out. Run it after the optimiser.
void hideMasks(llvm::Module &module, const llvm::TargetMachine &machine);

} // namespace kiln
