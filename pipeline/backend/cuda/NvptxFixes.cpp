#include "pipeline/backend/cuda/NvptxFixes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

using namespace llvm;

namespace kiln {
namespace {

/// A signed i1 that is true is -1, but the backend converts it to a bf16 of 1.
void selectSignedBooleans(Function &function) {
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    if (!isa<SIToFPInst>(instruction) || !instruction.getOperand(0)->getType()->isIntOrIntVectorTy(1))
      continue;
    Type *type = instruction.getType();
    instruction.replaceAllUsesWith(
        IRBuilder(&instruction)
            .CreateSelect(instruction.getOperand(0), ConstantFP::get(type, -1.0), ConstantFP::getZero(type)));
    instruction.eraseFromParent();
  }
}

/// The backend prints a lone 16-bit float's initial value as a double, of which the assembler keeps the low bits.
void storeHalvesAsBits(Module &module) {
  for (GlobalVariable &variable : module.globals())
    if (auto *value = dyn_cast_if_present<ConstantFP>(variable.hasInitializer() ? variable.getInitializer() : nullptr))
      if (value->getType()->is16bitFPTy())
        variable.replaceInitializer(ConstantInt::get(module.getContext(), value->getValue().bitcastToAPInt()));
}

/// The backend joins loads into aligned vectors, of which the last may reach past the end of a variable.
void padToAlignment(GlobalVariable &variable) {
  const Align widestLoad(32);
  if (!variable.hasInitializer() || variable.hasAppendingLinkage())
    return;
  uint64_t missing = offsetToAlignment(variable.getDataLayout().getTypeAllocSize(variable.getValueType()),
                                       std::min(variable.getAlign().valueOrOne(), widestLoad));
  if (missing == 0)
    return;
  Type *padding = ArrayType::get(Type::getInt8Ty(variable.getContext()), missing);
  Constant *value = variable.getInitializer();
  variable.replaceInitializer(isa<UndefValue>(value)
                                  ? UndefValue::get(StructType::get(value->getType(), padding))
                                  : ConstantStruct::getAnon({value, Constant::getNullValue(padding)}));
}

} // namespace

void avoidNvptxFaults(Module &module) {
  for (Function &function : module)
    selectSignedBooleans(function);
  storeHalvesAsBits(module);
  for_each(module.globals(), padToAlignment);
}

} // namespace kiln
