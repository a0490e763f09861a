#include "pipeline/backend/vulkan/Expansions.h"
#include "pipeline/backend/vulkan/Passes.h"

#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_EXPANDARITHMETIC
#include "pipeline/backend/vulkan/Passes.h.inc"

namespace {

struct ExpandArithmeticPass : impl::ExpandArithmeticBase<ExpandArithmeticPass> {
  void runOnOperation() override {
    std::optional<FrozenRewritePatternSet> frozen;
    auto expand = [&](func::FuncOp kernel, const vulkan::Features &features) {
      if (!frozen) {
        RewritePatternSet patterns(&getContext());
        vulkan::addIntegerExpansions(patterns, features.indexBits);
        vulkan::addFloatExpansions(patterns);
        frozen.emplace(std::move(patterns));
      }
      GreedyRewriteConfig config;
      config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
      // One sweep also takes the ops that it makes. What is left over is refused when the kernel is written.
      (void)applyPatternsGreedily(kernel, *frozen, config.setMaxIterations(1));
      return success();
    };
    if (failed(vulkan::forEachKernel(getOperation(), expand)))
      signalPassFailure();
  }
};

} // namespace
} // namespace kiln
