#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "pipeline/kernel/Passes.h.inc"

/// Leaves one `gpu.module` that holds every kernel, and host code that only launches them.
void addOutlinePasses(mlir::OpPassManager &passes);

/// Refuses launches and ops that the target cannot run.
void addCheckPasses(mlir::OpPassManager &passes);

/// Rewrites the insides of kernels into the few ops that every backend lowers.
void addRewritePasses(mlir::OpPassManager &passes, bool fastMath);

} // namespace kiln
