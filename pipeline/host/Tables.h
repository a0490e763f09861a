/// Writes the constant tables of `launcher.h` and `support/Tables.h` into LLVM modules.
#pragma once

#include "kiln/v1/result.pb.h"
#include "pipeline/target/Target.h"

#include <llvm/IR/Module.h>

namespace kiln {

/// Adds the `Variant` for `target` to a module that has each entry's body. `result` has the entries, the kernels and
/// the requirements, and `code` is the device's binary. Only the file that this is linked into can see it.
void addVariant(llvm::Module &module, const Target &target, const v1::Result &result, llvm::StringRef code);

/// Adds all that a library exports: `kiln_library` and the entries. They use the variants of `targets`, from this
/// module or from objects that it is linked with. `request` is that of the `kiln_source`, or empty.
void addContents(llvm::Module &module, const google::protobuf::RepeatedPtrField<v1::Entry> &entries,
                 llvm::ArrayRef<std::string> targets, llvm::StringRef request);

} // namespace kiln
