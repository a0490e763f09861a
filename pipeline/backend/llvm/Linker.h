#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

namespace kiln {

/// Links ELF objects into a shared object with LLD, in this process and in memory. Not thread-safe.
llvm::Expected<std::string> linkSharedObject(llvm::ArrayRef<llvm::StringRef> objects,
                                             llvm::ArrayRef<std::string> flags);

} // namespace kiln
