#include "pipeline/hlo/Lowerings.h"
#include "pipeline/hlo/scalar/Meanings.h"

using namespace mlir;

namespace kiln::hlo {
namespace {

using Values = TensorBuilder::Values;

/// Adds dimensions of size 1 behind and between those of `operand`, until NumPy's rule lines it up as `op` wants.
Value lineUp(TensorBuilder &b, Operation *op, Value operand, int64_t rank) {
  SmallVector<int64_t> dimensions = chlo::getResultDimensions(op, operand, rank);
  if (dimensions.empty() || dimensions.front() == rank - std::ssize(dimensions))
    return operand;
  Values sizes(rank, b.index(1));
  for (auto [dimension, size] : llvm::zip_equal(dimensions, b.getSizes(operand)))
    sizes[dimension] = size;
  return b.reshape(operand, TensorBuilder::getTensorType(sizes, getElementTypeOrSelf(operand)), sizes);
}

Values broadcast(TensorBuilder &b, Operation *op, ValueRange operands) {
  int64_t rank = 0;
  for (Type type : operands.getTypes())
    rank = std::max(rank, cast<ShapedType>(type).getRank());
  Values lined = llvm::map_to_vector(operands, [&](Value operand) { return lineUp(b, op, operand, rank); });
  Values sizes = b.joinSizes(lined);
  return llvm::map_to_vector(lined, [&](Value operand) { return b.broadcast(operand, sizes); });
}

Lowered mapElements(TensorBuilder &b, Operation *op, ValueRange operands, TensorBuilder::Elements element) {
  Values inputs = op->hasTrait<OpTrait::ResultsBroadcastableShape>() ? broadcast(b, op, operands) : Values(operands);
  auto type = RankedTensorType::get(cast<ShapedType>(inputs.front().getType()).getShape(),
                                    makeSignless(getElementTypeOrSelf(op->getResult(0))));
  return Values{b.map(type, inputs, element)};
}

/// The last operand is the one to ask, since a selection's first is its condition.
Kind getOperandKind(Operation *op) { return *getKind(getElementTypeOrSelf(op->getOperands().back())); }

} // namespace

Lowered lower(TensorBuilder &b, chlo::BroadcastCompareOp op, ValueRange operands) {
  return mapElements(b, op, operands, [&](ValueRange pair) {
    if (op.getCompareType() == ComparisonType::TOTALORDER)
      return compareTotally(b, op.getComparisonDirection(), pair[0], pair[1]);
    return compare(b, op.getComparisonDirection(), getOperandKind(op), pair[0], pair[1]);
  });
}

Lowered lowerByName(TensorBuilder &b, Operation *op, ValueRange operands) {
  StringRef name = op->getName().stripDialect();
  name.consume_front("broadcast_");
  Meaning meaning = findMeaning(name, getOperandKind(op));
  if (!meaning)
    return op->emitOpError() << "is not supported on " << op->getOperandTypes();
  return mapElements(b, op, operands, [&](ValueRange elements) { return meaning(b, elements); });
}

} // namespace kiln::hlo
