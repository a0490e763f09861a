#include "pipeline/common/ModuleTarget.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr StringLiteral kTargetAttribute = "kiln.target";

} // namespace

void setTarget(ModuleOp module, const Target &target) {
  module->setAttr(kTargetAttribute, StringAttr::get(module.getContext(), target.getName()));
}

FailureOr<Target> findTarget(Operation *op) {
  for (Operation *around = op; around; around = around->getParentOp()) {
    auto name = around->getAttrOfType<StringAttr>(kTargetAttribute);
    if (!name)
      continue;
    absl::StatusOr<Target> target = Target::parse(name.getValue());
    if (!target.ok())
      return around->emitError(std::string(target.status().message()));
    return *target;
  }
  return op->emitError("this pass needs a target: run --kiln-set-target=target=NAME first");
}

} // namespace kiln
