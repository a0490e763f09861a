#include "pipeline/host/Passes.h"
#include "pipeline/kernel/Passes.h"

#include <mlir/Conversion/ComplexToStandard/ComplexToStandard.h>
#include <mlir/Pass/PassManager.h>

using namespace mlir;

namespace kiln {

void addHostPasses(OpPassManager &passes, bool fastMath) {
  // Placement knows plain loads and stores, not those of the affine dialect.
  passes.addPass(createExpandStructuredOps());
  passes.addPass(createHoistAllocas());
  passes.addPass(createPlaceMemory());
  passes.addPass(createConvertComplexToStandardPass());
  passes.addPass(createExpandMath());
  if (fastMath)
    passes.addPass(createSetFastMath());
  passes.addPass(createPassFrame());
}

} // namespace kiln
