#include "pipeline/common/ModuleTarget.h"
#include "pipeline/schedule/CpuLoops.h"
#include "pipeline/schedule/GpuLaunch.h"
#include "pipeline/schedule/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SCHEDULE
#include "pipeline/schedule/Passes.h.inc"

namespace {

LogicalResult scheduleForGpu(Kernel &kernel) {
  const FusionInfo &info = kernel.info;
  // The user's tiles are for the plain schedule.
  bool isTiledByUser = kernel.settings.tileSizes.size() > 1;
  if (std::optional<Contraction> contraction = info.findContraction())
    scheduleGpuContraction(kernel, *contraction);
  else if (std::optional<size_t> axis = info.findTransposedAxis(); axis && !isTiledByUser)
    scheduleGpuTranspose(kernel, *axis);
  else if (!scheduleGpuReduction(kernel))
    return scheduleGpuRows(kernel);
  return success();
}

LogicalResult schedule(ir::FusionOp fusion, const Target &target, const ScheduleSettings &settings) {
  FusionInfo info(fusion);
  Kernel kernel(info, target, settings);
  if (failed(kernel.prepare()))
    return failure();
  if (!kernel.isCpu())
    return scheduleForGpu(kernel);
  if (std::optional<Contraction> contraction = info.findContraction())
    scheduleCpuContraction(kernel, *contraction);
  else
    scheduleCpuRows(kernel);
  return success();
}

struct SchedulePass : impl::ScheduleBase<SchedulePass> {
  using ScheduleBase::ScheduleBase;

  void runOnOperation() override {
    FailureOr<Target> target = findTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    ScheduleSettings settings{*tileSizes, *unrollFactors, indexBits, std::min<int64_t>(alignment, kWidestAccess),
                              defersLargeTensors};
    SmallVector<ir::FusionOp> fusions;
    getOperation().walk([&](ir::FusionOp fusion) { fusions.push_back(fusion); });
    for (ir::FusionOp fusion : fusions) {
      if (failed(schedule(fusion, *target, settings)))
        return signalPassFailure();
      fusion.erase();
    }
  }
};

} // namespace
} // namespace kiln
