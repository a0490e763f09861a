#include "pipeline/AttachBinary.h"

#include "pipeline/common/ModuleTarget.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace kiln {

v1::Artifact attachBinary(ModuleOp host, StringAttr name, Attribute object, const v1::Result &result) {
  auto builder = OpBuilder::atBlockEnd(host.getBody());
  gpu::BinaryOp::create(builder, host.getLoc(), name, /*offloadingHandler=*/nullptr, ArrayRef(object));

  // Upstream's runtime reads no status. Given none, a failed assert traps, as it does there.
  llvm::StringSet<> asserting;
  for (const v1::Kernel &kernel : result.kernels())
    if (!kernel.assertions().empty())
      asserting.insert(kernel.symbol());
  host.walk([&](gpu::LaunchFuncOp launch) {
    builder.setInsertionPoint(launch);
    if (asserting.contains(launch.getKernelName()))
      launch.getKernelOperandsMutable().append(
          LLVM::ZeroOp::create(builder, launch.getLoc(), builder.getType<LLVM::LLVMPointerType>()).getResult());
  });
  return printForUpstream(host);
}

v1::Artifact printForUpstream(ModuleOp host) {
  host.walk([](Operation *op) {
    for (NamedAttribute attribute : llvm::to_vector(op->getDiscardableAttrs()))
      if (attribute.getName().getValue().starts_with(kOwnAttributePrefix))
        op->removeDiscardableAttr(attribute.getName());
  });
  v1::Artifact artifact;
  artifact.set_kind(v1::ARTIFACT_KIND_MLIR);
  artifact.set_extension("mlir");
  llvm::raw_string_ostream stream(*artifact.mutable_data());
  host.print(stream);
  return artifact;
}

} // namespace kiln
