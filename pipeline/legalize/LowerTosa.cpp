#include "pipeline/ir/TensorBuilder.h"
#include "pipeline/legalize/Elementwise.h"
#include "pipeline/legalize/Passes.h"

#include <mlir/Conversion/TosaToArith/TosaToArith.h>
#include <mlir/Conversion/TosaToLinalg/TosaToLinalg.h>
#include <mlir/Conversion/TosaToSCF/TosaToSCF.h>
#include <mlir/Conversion/TosaToTensor/TosaToTensor.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tosa/Transforms/Passes.h>
#include <mlir/IR/Iterators.h>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PREPARETOSA
#define GEN_PASS_DEF_LOWERTOSA
#include "pipeline/legalize/Passes.h.inc"

namespace {

bool isTosa(Operation *op) { return op->getName().getDialectNamespace() == "tosa"; }

SmallVector<Operation *> findTosaOps(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isTosa(op))
      ops.push_back(op);
  });
  return ops;
}

LogicalResult refuse(Operation *op) {
  return op->emitError() << "'" << op->getName() << "' of type "
                         << FunctionType::get(op->getContext(), op->getOperandTypes(), op->getResultTypes())
                         << " is not supported";
}

struct PrepareTosaPass : impl::PrepareTosaBase<PrepareTosaPass> {
  void runOnOperation() override {
    if (findTosaOps(getOperation()).empty())
      return;
    OpPassManager passes(ModuleOp::getOperationName());
    passes.addNestedPass<func::FuncOp>(tosa::createTosaInferShapesPass());
    passes.addNestedPass<func::FuncOp>(createTosaToSCFPass());
    if (failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

/// Afterwards each operand has the result's shape.
void broadcastOperands(Operation *op) {
  MutableArrayRef<OpOperand> operands = getElementwiseOperands(op);
  auto values = llvm::map_to_vector(operands, [](OpOperand &operand) { return operand.get(); });
  if (values.size() < 2 ||
      llvm::all_of(values, [](Value value) { return cast<ShapedType>(value.getType()).hasStaticShape(); }))
    return;
  TensorBuilder b(op);
  SmallVector<Value> sizes = b.joinSizes(values);
  for (OpOperand &operand : operands)
    operand.set(b.broadcast(operand.get(), sizes));
}

struct LowerTosaPass : impl::LowerTosaBase<LowerTosaPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<Operation *> ops = findTosaOps(module);
    if (ops.empty())
      return;
    for (Operation *op : ops) {
      if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>) ||
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>)) {
        (void)refuse(op);
        return signalPassFailure();
      }
      broadcastOperands(op);
    }
    module.walk([&](scf::IfOp op) { op->setAttr(kOwnBranch, UnitAttr::get(&getContext())); });
    if (failed(convert()))
      return signalPassFailure();
    // Upstream copies an operand if its size turns out to be 1. By now that copy would be the same.
    module.walk([&](scf::IfOp op) {
      if (!op->removeAttr(kOwnBranch) && op.getNumResults() == 1 && isa<TensorType>(op.getType(0))) {
        op->replaceAllUsesWith(op.elseYield().getOperands());
        op.erase();
      }
    });
    for (Operation *op : llvm::reverse(findTosaOps(module))) {
      if (isOpTriviallyDead(op))
        op->erase();
      else if (!op->hasTrait<OpTrait::ConstantLike>() && failed(refuse(op)))
        signalPassFailure();
    }
  }

  LogicalResult convert() {
    OpPassManager passes(ModuleOp::getOperationName());
    OpPassManager &inFunctions = passes.nest<func::FuncOp>();
    inFunctions.addPass(tosa::createTosaOptionalDecompositionsPass());
    inFunctions.addPass(tosa::createTosaToLinalgNamed());
    inFunctions.addPass(tosa::createTosaToLinalg());
    inFunctions.addPass(createTosaToTensorPass());
    inFunctions.addPass(createTosaToArithPass({.includeApplyRescale = true}));
    // Upstream's message names neither the types nor a cause.
    ScopedDiagnosticHandler reword(&getContext(), [&](Diagnostic &diagnostic) {
      std::string text = diagnostic.str();
      auto [start, rest] = StringRef(text).split('\'');
      if (start != "failed to legalize operation ")
        return failure();
      emitError(diagnostic.getLocation()) << "'" << rest.split('\'').first << "' is not supported with these types, "
                                          << "attributes or dynamic sizes";
      return success();
    });
    return runPipeline(passes, getOperation());
  }

  static constexpr StringLiteral kOwnBranch = "kiln.own_branch";
};

} // namespace
} // namespace kiln
