#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>

#include "pipeline/hlo/dialects/SdyOpsDialect.h.inc"

#define GET_OP_CLASSES
#include "pipeline/hlo/dialects/SdyOps.h.inc"
