#include "pipeline/hlo/Lowerings.h"

#include <mlir/Dialect/Complex/IR/Complex.h>
#include <mlir/IR/DialectResourceBlobManager.h>

using namespace mlir;

namespace kiln::hlo {
namespace {

Value makeScalar(TensorBuilder &b, TypedAttr value) {
  if (auto number = dyn_cast<complex::NumberAttr>(value)) {
    Type part = cast<ComplexType>(number.getType()).getElementType();
    ArrayAttr parts = b.getArrayAttr({b.getFloatAttr(part, number.getReal()), b.getFloatAttr(part, number.getImag())});
    return complex::ConstantOp::create(b, number.getType(), parts);
  }
  if (auto integer = dyn_cast<IntegerAttr>(value))
    value = b.getIntegerAttr(makeSignless(integer.getType()), integer.getValue());
  return arith::ConstantOp::create(b, value);
}

TypedAttr makeSignlessElements(ElementsAttr value) {
  auto type = cast<ShapedType>(makeSignless(value.getType()));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  return cast<DenseElementsAttr>(value).bitcast(type.getElementType());
}

} // namespace

Lowered lower(TensorBuilder &b, chlo::ConstantOp op, ValueRange) {
  return TensorBuilder::Values{arith::ConstantOp::create(b, makeSignlessElements(op.getValue()))};
}

Lowered lower(TensorBuilder &b, chlo::ConstantLikeOp op, ValueRange operands) {
  TensorBuilder::Values sizes = b.getSizes(operands.front());
  RankedTensorType type = TensorBuilder::getTensorType(sizes, makeSignless(op.getValue().getType()));
  return TensorBuilder::Values{b.generate(type, sizes, [&](ValueRange) { return makeScalar(b, op.getValue()); })};
}

} // namespace kiln::hlo
