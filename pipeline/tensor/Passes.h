#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "pipeline/tensor/Passes.h.inc"

/// Leaves sizes as the host's scalars, with every check that the tensor ops need.
void addShapePasses(mlir::OpPassManager &passes);

/// Turns the tensor ops of the host into `kiln.fusion` ops.
void addFusionPasses(mlir::OpPassManager &passes);

/// Turns tensors into buffers, each of which is freed.
void addBufferPasses(mlir::OpPassManager &passes, bool printBuffers);

} // namespace kiln
