#pragma once

#include "pipeline/hlo/dialects/Broadcasting.h"
#include "pipeline/hlo/dialects/Common.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "pipeline/hlo/dialects/ChloOpsDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "pipeline/hlo/dialects/ChloOpsAttributes.h.inc"

#define GET_OP_CLASSES
#include "pipeline/hlo/dialects/ChloOps.h.inc"
