#include "pipeline/common/CodeBuilder.h"
#include "pipeline/kernel/Passes.h"

#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_EXPANDMATH
#include "pipeline/kernel/Passes.h.inc"

namespace {

/// The ops that end as calls to a device library, or are rewritten here. Both take scalars only.
bool isLibraryOp(Operation *op) {
  return isa<arith::RemFOp>(op) || (isa<math::MathDialect>(op->getDialect()) &&
                                    !isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::FmaOp,
                                         math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp>(op));
}

Operation *cloneWith(OpBuilder &builder, Operation *op, ValueRange operands, TypeRange results) {
  return builder.create(op->getLoc(), op->getName().getIdentifier(), operands, results, op->getAttrs());
}

struct Scalarize : RewritePattern {
  explicit Scalarize(MLIRContext *context) : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/3, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    auto type = isLibraryOp(op) ? dyn_cast<VectorType>(op->getResult(0).getType()) : nullptr;
    if (!type)
      return failure();
    CodeBuilder b(op->getLoc(), rewriter);
    auto elementTypes = llvm::map_to_vector(op->getResultTypes(), [](Type t) { return getElementTypeOrSelf(t); });
    auto results = llvm::map_to_vector(op->getResultTypes(),
                                       [&](Type t) -> Value { return arith::ConstantOp::create(b, b.getZeroAttr(t)); });
    SmallVector<int64_t> strides = computeStrides(type.getShape());
    for (int64_t element = 0; element < type.getNumElements(); ++element) {
      SmallVector<int64_t> position = delinearize(element, strides);
      auto operands = llvm::map_to_vector(
          op->getOperands(), [&](Value operand) -> Value { return vector::ExtractOp::create(b, operand, position); });
      for (auto [result, scalar] : llvm::zip(results, cloneWith(b, op, operands, elementTypes)->getResults()))
        result = vector::InsertOp::create(b, scalar, result, position);
    }
    rewriter.replaceOp(op, results);
    return success();
  }
};

/// Computes in f32 what is asked of a narrower float, and rounds once.
struct Widen : RewritePattern {
  explicit Widen(MLIRContext *context) : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context) {}

  static bool isNarrow(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32; }

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    // A subnormal f16 is a normal f32.
    if (!isLibraryOp(op) || isa<math::IsNormalOp>(op) || !isNarrow(op->getOperand(0).getType()))
      return failure();
    CodeBuilder b(op->getLoc(), rewriter);
    Type f32 = b.getF32Type();
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
      return isNarrow(operand.getType()) ? arith::ExtFOp::create(b, f32, operand) : operand;
    });
    auto types = llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return isNarrow(type) ? f32 : type; });
    SmallVector<Value> results = cloneWith(b, op, operands, types)->getResults();
    for (auto [result, type] : llvm::zip(results, op->getResultTypes()))
      if (isNarrow(type))
        result = arith::TruncFOp::create(b, type, result);
    rewriter.replaceOp(op, results);
    return success();
  }
};

/// Squares and multiplies. A negative power truncates to 0, unless the base is 1 or -1.
LogicalResult expandIntegerPower(math::IPowIOp op, PatternRewriter &rewriter) {
  CodeBuilder b(op.getLoc(), rewriter);
  Type type = op.getType();
  Value base = op.getLhs();
  Value power = op.getRhs();
  Value one = b.constant(type, 1);
  int64_t bits = type.isIndex() ? IndexType::kInternalStorageBitWidth : type.getIntOrFloatBitWidth();
  Value result = b.fold(b.i32(0), b.i32(bits), one, [&](Value step, Value product) {
    Value bit = b.resize(b.shiftRight(power, b.resize(b.sub(b.i32(bits - 1), step), type)), b.getI1Type());
    Value squared = b.mul(product, product);
    return b.select(bit, b.mul(squared, base), squared);
  });
  Value isUnit = b.equal(base, 1);
  isUnit = b.bitOr(isUnit, b.equal(base, -1));
  Value isWhole = b.bitOr(isUnit, b.compare(arith::CmpIPredicate::sge, power, 0));
  rewriter.replaceOp(op, b.select(isWhole, result, b.constant(type, 0)));
  return success();
}

/// The libraries take the power as an i32.
LogicalResult expandFloatPower(math::FPowIOp op, PatternRewriter &rewriter) {
  Value power = op.getRhs();
  unsigned bits = power.getType().getIntOrFloatBitWidth();
  if (bits == 32)
    return failure();
  CodeBuilder b(op.getLoc(), rewriter);
  if (bits < 32) {
    Value wide = arith::ExtSIOp::create(b, b.getI32Type(), power);
    rewriter.modifyOpInPlace(op, [&] { op.getRhsMutable().assign(wide); });
    return success();
  }
  // As a float, a large power may no longer be odd.
  Value base = math::AbsFOp::create(b, op.getLhs());
  Value magnitude = math::PowFOp::create(b, base, arith::SIToFPOp::create(b, op.getType(), power));
  Value isOdd = b.resize(power, b.getI1Type());
  rewriter.replaceOp(op, b.select(isOdd, math::CopySignOp::create(b, magnitude, op.getLhs()), magnitude));
  return success();
}

LogicalResult expandSincos(math::SincosOp op, PatternRewriter &rewriter) {
  CodeBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, ValueRange{math::SinOp::create(b, op.getOperand(), op.getFastmath()),
                                    math::CosOp::create(b, op.getOperand(), op.getFastmath())});
  return success();
}

LogicalResult expandClamp(math::ClampFOp op, PatternRewriter &rewriter) {
  CodeBuilder b(op.getLoc(), rewriter);
  Value capped = arith::MinimumFOp::create(b, op.getValue(), op.getMax(), op.getFastmath());
  rewriter.replaceOp(op, arith::MaximumFOp::create(b, capped, op.getMin(), op.getFastmath()));
  return success();
}

LogicalResult expandIsNormal(math::IsNormalOp op, PatternRewriter &rewriter) {
  CodeBuilder b(op.getLoc(), rewriter);
  auto type = cast<FloatType>(op.getOperand().getType());
  Value size = math::AbsFOp::create(b, op.getOperand());
  auto compare = [&](arith::CmpFPredicate predicate, const APFloat &bound) -> Value {
    return arith::CmpFOp::create(b, predicate, size, arith::ConstantFloatOp::create(b, type, bound));
  };
  Value notTiny = compare(arith::CmpFPredicate::OGE, APFloat::getSmallestNormalized(type.getFloatSemantics()));
  rewriter.replaceOp(
      op, b.bitAnd(notTiny, compare(arith::CmpFPredicate::OLE, APFloat::getLargest(type.getFloatSemantics()))));
  return success();
}

struct ExpandMathPass : impl::ExpandMathBase<ExpandMathPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isLibraryOp(op))
        ops.push_back(op);
    });
    if (ops.empty())
      return;
    RewritePatternSet patterns(&getContext());
    patterns.add<Scalarize, Widen>(&getContext());
    patterns.add(expandIntegerPower).add(expandFloatPower).add(expandSincos).add(expandClamp).add(expandIsNormal);
    if (failed(applyOpPatternsGreedily(
            ops, std::move(patterns), GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps))))
      signalPassFailure();
  }
};

} // namespace
} // namespace kiln
