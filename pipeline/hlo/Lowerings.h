/// How each family of ops is lowered, one file a family. A lowering gets a builder in front of the op, and the op's
/// operands as ranked, signless tensors; the op's own types still say what is unsigned. It gives signless results,
/// whose static sizes may differ from the op's, or emits an error.
#pragma once

#include "pipeline/hlo/dialects/ChloOps.h"
#include "pipeline/ir/TensorBuilder.h"

namespace kiln::hlo {

using Lowered = mlir::FailureOr<TensorBuilder::Values>;

/// Of an element or a tensor.
mlir::Type makeSignless(mlir::Type type);

// LowerConstants.cpp
Lowered lower(TensorBuilder &b, chlo::ConstantOp op, mlir::ValueRange operands);
Lowered lower(TensorBuilder &b, chlo::ConstantLikeOp op, mlir::ValueRange operands);

// LowerElementwise.cpp
Lowered lower(TensorBuilder &b, chlo::BroadcastCompareOp op, mlir::ValueRange operands);
/// For an op whose name, without its dialect and any `broadcast_`, is one that scalar/Meanings.h knows.
Lowered lowerByName(TensorBuilder &b, mlir::Operation *op, mlir::ValueRange operands);

} // namespace kiln::hlo
