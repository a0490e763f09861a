#include "pipeline/backend/llvm/HideMasks.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace kiln {
namespace {

constexpr unsigned kRegisterBits = 256;
constexpr unsigned kMaskOperand = 1;

/// A constant mask is split before it can do harm.
bool isAtRisk(const Instruction &instruction) {
  const auto *load = dyn_cast<IntrinsicInst>(&instruction);
  return load && load->getIntrinsicID() == Intrinsic::masked_load &&
         !isa<Constant>(load->getArgOperand(kMaskOperand)) &&
         load->getDataLayout().getTypeSizeInBits(load->getType()).getKnownMinValue() > kRegisterBits;
}

/// A 0, by way of an assembly statement without instructions.
Value *makeHiddenZero(Function &function) {
  IRBuilder<> b(&function.getEntryBlock(), function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  FunctionType *type = FunctionType::get(b.getInt32Ty(), {b.getInt32Ty()}, /*isVarArg=*/false);
  return b.CreateCall(InlineAsm::get(type, "", "=r,0", /*hasSideEffects=*/false), {b.getInt32(0)});
}

} // namespace

void hideMasks(Module &module, const TargetMachine &machine) {
  if (!machine.getTargetTriple().isX86() || machine.getMCSubtargetInfo()->checkFeatures("+avx512f"))
    return;
  for (Function &function : module) {
    Value *hidden = nullptr;
    for (Instruction &load : make_filter_range(instructions(function), isAtRisk)) {
      hidden = hidden ? hidden : makeHiddenZero(function);
      IRBuilder<> b(&load);
      // The instruction takes the signs of lanes that are as wide as its elements, so in those it costs just one `or`.
      ElementCount lanes = cast<VectorType>(load.getType())->getElementCount();
      Type *lane = b.getIntNTy(module.getDataLayout().getTypeSizeInBits(load.getType()->getScalarType()));
      Value *signs = b.CreateSExt(load.getOperand(kMaskOperand), VectorType::get(lane, lanes));
      Value *zeros = b.CreateVectorSplat(lanes, b.CreateSExtOrTrunc(hidden, lane));
      load.setOperand(kMaskOperand, b.CreateIsNeg(b.CreateOr(signs, zeros)));
    }
  }
}

} // namespace kiln
