#pragma once

#include "kiln/v1/result.pb.h"

#include <mlir/IR/BuiltinOps.h>

namespace kiln {

/// The MLIR artifact: `host`, whose kernels were taken out, with a `gpu.binary` called `name` in their place.
v1::Artifact attachBinary(mlir::ModuleOp host, mlir::StringAttr name, mlir::Attribute object, const v1::Result &result);

/// The MLIR artifact: the text of `host`, from which this removes Kiln's own attributes.
v1::Artifact printForUpstream(mlir::ModuleOp host);

} // namespace kiln
