/// Reads what NVIDIA's assembler and linker print, which is the only way that they report it.
#pragma once

#include <llvm/ADT/StringMap.h>

#include <optional>
#include <string>
#include <vector>

namespace kiln {

struct FunctionUsage {
  /// Absent for a function that is no kernel.
  std::optional<uint32_t> registers;
  uint32_t stackBytes = 0;
  uint32_t spillBytes = 0;
  uint32_t sharedBytes = 0;
};

/// By symbol. `log` is the information that `-Xptxas=-v` and `-verbose` ask for.
llvm::StringMap<FunctionUsage> readUsage(llvm::StringRef log);

struct PtxasError {
  std::string message;
  /// The line of PTX that it is about, and the kernel that holds it. Each is empty if there is none.
  std::string line;
  std::string kernel;
};

/// At least one error.
std::vector<PtxasError> readErrors(llvm::StringRef log, llvm::StringRef ptx);

} // namespace kiln
