#include "pipeline/common/CodeBuilder.h"
#include "pipeline/kernel/Passes.h"

#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>
#include <mlir/Conversion/VectorToSCF/VectorToSCF.h>
#include <mlir/Dialect/Affine/Transforms/Transforms.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/MemRef/Transforms/Transforms.h>
#include <mlir/Dialect/UB/IR/UBOps.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Vector/Transforms/LoweringPatterns.h>
#include <mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_EXPANDSTRUCTUREDOPS
#include "pipeline/kernel/Passes.h.inc"

namespace {

/// In a memref such elements are padded to whole bytes, but in one of LLVM's vectors they are packed.
bool isPadded(Type element) {
  return element.isIntOrFloat() &&
         (element.getIntOrFloatBitWidth() < 8 || !llvm::isPowerOf2_32(element.getIntOrFloatBitWidth()));
}

/// Splits a load or store into rows, or into elements if those are padded: LLVM can only move one run of bytes.
template <typename Op>
struct SplitVectorAccess : OpRewritePattern<Op> {
  using OpRewritePattern<Op>::OpRewritePattern;

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    VectorType type = op.getVectorType();
    bool byElement = isPadded(type.getElementType());
    if ((!byElement && type.getRank() < 2) || isa<VectorType>(op.getMemRefType().getElementType()) ||
        op.getMemRefType().getRank() < type.getRank())
      return failure();

    CodeBuilder b(op.getLoc(), rewriter);
    ArrayRef<int64_t> outer = type.getShape().drop_back(byElement ? 0 : 1);
    SmallVector<int64_t> strides = computeStrides(outer);
    Value loaded = std::is_same_v<Op, vector::LoadOp> ? ub::PoisonOp::create(b, type) : Value();
    for (int64_t piece = 0; piece < computeProduct(outer); ++piece) {
      SmallVector<int64_t> position = delinearize(piece, strides);
      SmallVector<Value> at(op.getIndices());
      for (auto [index, offset] : llvm::zip(MutableArrayRef(at).take_back(type.getRank()), position))
        index = b.add(index, offset);
      if constexpr (std::is_same_v<Op, vector::LoadOp>) {
        Value part = byElement
                         ? Value(memref::LoadOp::create(b, op.getBase(), at))
                         : vector::LoadOp::create(b, VectorType::get(type.getShape().back(), type.getElementType()),
                                                  op.getBase(), at);
        loaded = vector::InsertOp::create(b, part, loaded, position);
      } else if (Value part = vector::ExtractOp::create(b, op.getValueToStore(), position); byElement) {
        memref::StoreOp::create(b, part, op.getBase(), at);
      } else {
        vector::StoreOp::create(b, part, op.getBase(), at);
      }
    }
    rewriter.replaceOp(op, loaded ? ValueRange(loaded) : ValueRange());
    return success();
  }
};

void addVectorPatterns(RewritePatternSet &patterns) {
  using namespace vector;
  patterns.add<SplitVectorAccess<LoadOp>, SplitVectorAccess<StoreOp>>(patterns.getContext());
  populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  populateVectorTransferPermutationMapLoweringPatterns(patterns);
  populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
  populateVectorToSCFConversionPatterns(patterns, VectorTransferToSCFOptions().enableFullUnroll());
  populateVectorMaskMaterializationPatterns(patterns, /*force32BitVectorIndices=*/false);
  // No GPU has masked vector accesses, and LLVM's own expansion would pack padded elements.
  populateVectorMaskedLoadStoreEmulationPatterns(patterns);
  populateVectorContractLoweringPatterns(patterns, VectorContractLowering::OuterProduct);
  populateVectorMultiReductionLoweringPatterns(patterns, VectorMultiReductionLowering::InnerParallel);
  populateVectorTransposeLoweringPatterns(patterns, VectorTransposeLowering::EltWise);
  populateVectorBitCastLoweringPatterns(patterns);
  populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorGatherLoweringPatterns(patterns);
  populateVectorInsertExtractStridedSliceTransforms(patterns);
  populateVectorInterleaveLoweringPatterns(patterns);
  populateVectorMaskOpLoweringPatterns(patterns);
  populateVectorRankReducingFMAPattern(patterns);
  populateVectorScanLoweringPatterns(patterns);
  populateVectorShapeCastLoweringPatterns(patterns);
  populateVectorStepLoweringPatterns(patterns);
  populateVectorFromElementsUnrollPatterns(patterns);
  populateVectorToElementsUnrollPatterns(patterns);
}

FrozenRewritePatternSet getPatterns(MLIRContext *context, bool withVectors) {
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  memref::populateExpandOpsPatterns(patterns);
  memref::populateExpandStridedMetadataPatterns(patterns);
  if (withVectors)
    addVectorPatterns(patterns);
  return patterns;
}

struct ExpandStructuredOpsPass : impl::ExpandStructuredOpsBase<ExpandStructuredOpsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    // Collecting the vector patterns takes longer than all the rest of this pass does on a small kernel.
    bool hasVectors = false;
    module.walk([&](Operation *op) {
      hasVectors |= llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>) ||
                    llvm::any_of(op->getOperandTypes(), llvm::IsaPred<VectorType>);
    });
    GreedyRewriteConfig config;
    config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
    // An op that is left over is refused, at its place, when the kernel is lowered.
    (void)applyPatternsGreedily(module, getPatterns(&getContext(), hasVectors), config);
  }
};

} // namespace
} // namespace kiln
