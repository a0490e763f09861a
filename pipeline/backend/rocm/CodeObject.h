#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Error.h>

namespace kiln {

/// What an AMD code object's metadata says that a kernel uses.
struct AmdKernelUsage {
  uint32_t vectorRegisters;
  uint32_t scalarRegisters;
  uint32_t spilledVectorRegisters;
  uint32_t sharedBytes;
  uint32_t stackBytes;
};

/// By symbol.
llvm::Expected<llvm::StringMap<AmdKernelUsage>> readKernelUsage(llvm::StringRef codeObject);

} // namespace kiln
