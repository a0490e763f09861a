#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

namespace kiln {

/// Links ELF files with LLD, in this process and in memory. Not thread-safe.
llvm::Expected<std::string> linkElf(llvm::ArrayRef<llvm::StringRef> objects, llvm::ArrayRef<std::string> flags);

} // namespace kiln
