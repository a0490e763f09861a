/// What HLO's elementwise operations do to one element, as arith, math and complex ops without a branch. Operands and
/// results are signless. Each is defined for any input, with XLA's result where the specification leaves it open.
#pragma once

#include "pipeline/common/CodeBuilder.h"
#include "pipeline/hlo/dialects/Common.h"

namespace kiln::hlo {

using Meaning = mlir::Value (*)(CodeBuilder &b, mlir::ValueRange operands);

/// By the name that StableHLO or CHLO gives the operation, as `shift_left`. Null if it has none for `kind`.
Meaning findMeaning(llvm::StringRef name, Kind kind);

/// Only NE holds of a NaN. Complex numbers are ordered by their real and then their imaginary parts.
mlir::Value compare(CodeBuilder &b, ComparisonDirection direction, Kind kind, mlir::Value lhs, mlir::Value rhs);

/// Compares floats in the order -NaN, -infinity, ..., -0, +0, ..., +infinity, +NaN.
mlir::Value compareTotally(CodeBuilder &b, ComparisonDirection direction, mlir::Value lhs, mlir::Value rhs);

} // namespace kiln::hlo
