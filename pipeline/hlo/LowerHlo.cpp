#include "pipeline/hlo/Lowerings.h"
#include "pipeline/hlo/Passes.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_LOWERHLO
#include "pipeline/hlo/Passes.h.inc"

Type hlo::makeSignless(Type type) {
  if (auto tensor = dyn_cast<TensorType>(type))
    return tensor.clone(makeSignless(tensor.getElementType()));
  return type.isUnsignedInteger() ? IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()) : type;
}

namespace {

Value changeSignedness(TensorBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  auto earlier = value.getDefiningOp<UnrealizedConversionCastOp>();
  if (earlier && earlier.getNumOperands() == 1 && earlier.getOperand(0).getType() == type)
    return earlier.getOperand(0);
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

/// Gives a lowering's result the type that the op declared.
Value convertResult(TensorBuilder &b, Value result, Type declared) {
  Type signless = hlo::makeSignless(declared);
  auto ranked = dyn_cast<RankedTensorType>(signless);
  return changeSignedness(b, ranked ? b.cast(result, ranked) : tensor::CastOp::create(b, signless, result), declared);
}

LogicalResult replace(Operation *op) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>))
    return op->emitOpError("needs to know its operands' ranks here: give them ranks with tensor.cast");
  TensorBuilder b(op);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return changeSignedness(b, operand, hlo::makeSignless(operand.getType()));
  });
  hlo::Lowered results = llvm::TypeSwitch<Operation *, hlo::Lowered>(op)
                             .Case<chlo::BroadcastCompareOp, chlo::ConstantLikeOp, chlo::ConstantOp>(
                                 [&](auto typed) { return hlo::lower(b, typed, operands); })
                             .Default([&](Operation *) { return hlo::lowerByName(b, op, operands); });
  if (failed(results))
    return failure();
  for (auto [old, result] : llvm::zip_equal(op->getResults(), *results))
    old.replaceAllUsesWith(convertResult(b, result, old.getType()));
  op->erase();
  return success();
}

struct LowerHloPass : impl::LowerHloBase<LowerHloPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa_and_present<chlo::ChloDialect>(op->getDialect()))
        ops.push_back(op);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();
    for (Operation *op : ops)
      if (failed(replace(op)))
        signalPassFailure();
  }
};

} // namespace
} // namespace kiln
