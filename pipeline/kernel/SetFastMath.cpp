#include "pipeline/kernel/Kernels.h"
#include "pipeline/kernel/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SETFASTMATH
#include "pipeline/kernel/Passes.h.inc"

namespace {

struct SetFastMathPass : impl::SetFastMathBase<SetFastMathPass> {
  void runOnOperation() override {
    MLIRContext *context = &getContext();
    for (Operation *op : findInKernels<arith::ArithFastMathInterface, LLVM::FastmathFlagsInterface>(getOperation())) {
      if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op))
        op->setAttr(flagged.getFastMathAttrName(), arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::fast));
      else
        op->setAttr(cast<LLVM::FastmathFlagsInterface>(op).getFastmathAttrName(),
                    LLVM::FastmathFlagsAttr::get(context, LLVM::FastmathFlags::fast));
    }
  }
};

} // namespace
} // namespace kiln
