#include "pipeline/host/Passes.h"
#include "pipeline/kernel/Passes.h"

#include <mlir/Conversion/ComplexToStandard/ComplexToStandard.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Dialect/MemRef/Transforms/Passes.h>
#include <mlir/Pass/PassManager.h>

using namespace mlir;

namespace kiln {

void addHostPasses(OpPassManager &passes, bool fastMath) {
  // Placement knows plain allocations, copies, loads and stores, not realloc or the affine dialect.
  passes.addPass(memref::createExpandReallocPass());
  passes.addPass(createExpandStructuredOps());
  passes.addPass(createHoistAllocas());
  passes.addPass(createPlaceMemory());
  passes.addPass(createConvertComplexToStandardPass());
  passes.addPass(createExpandMath());
  passes.addPass(createExpandConversions());
  if (fastMath)
    passes.addPass(createSetFastMath());
  passes.addPass(createPassFrame());
  // The pattern for scf.parallel does not work within the conversion of all the rest.
  passes.addPass(createSCFToControlFlowPass());
}

} // namespace kiln
