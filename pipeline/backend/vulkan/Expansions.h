/// The patterns of the pass that expands arithmetic. They take scalars.
#pragma once

#include "pipeline/backend/vulkan/FlatKernel.h"
#include "pipeline/backend/vulkan/Splitter.h"

#include <mlir/IR/PatternMatch.h>

namespace kiln::vulkan {

void addIntegerExpansions(mlir::RewritePatternSet &patterns, unsigned indexBits);
void addFloatExpansions(mlir::RewritePatternSet &patterns);

/// Adds a pattern that replaces an `Op` with what `expand(builder, op)` returns, unless that is empty.
template <typename Op, typename Expand>
void addExpansion(mlir::RewritePatternSet &patterns, Expand expand) {
  struct Expansion : mlir::RewritePattern {
    Expansion(mlir::MLIRContext *context, Expand expand)
        : RewritePattern(Op::getOperationName(), /*benefit=*/1, context), expand(expand) {}

    mlir::LogicalResult matchAndRewrite(mlir::Operation *op, mlir::PatternRewriter &rewriter) const override {
      CodeBuilder b(op->getLoc(), rewriter);
      Values results = expand(b, llvm::cast<Op>(op));
      if (!results.empty())
        rewriter.replaceOp(op, results);
      return mlir::success(!results.empty());
    }

    Expand expand;
  };
  patterns.add<Expansion>(patterns.getContext(), expand);
}

/// The bits of an integer or a float.
inline unsigned getWidth(mlir::Value value) { return value.getType().getIntOrFloatBitWidth(); }

} // namespace kiln::vulkan
