#include "pipeline/schedule/GpuLaunch.h"
#include "pipeline/schedule/Point.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr int64_t kSide = 32;
/// One more, so that a column of the tile lies in different banks.
constexpr int64_t kPitch = kSide + 1;

} // namespace

void scheduleGpuTranspose(Kernel &kernel, size_t axis) {
  const FusionInfo &info = kernel.info;
  TensorBuilder &b = kernel.b;
  size_t innermost = info.axisCount - 1;
  int64_t threads = std::clamp(GpuLaunch::getBlockSize(kernel), kSide, kSide * kSide);
  SmallVector<Value> tiles(info.op.getSizes());
  for (size_t tiled : {axis, innermost})
    tiles[tiled] = kernel.divideUp(tiles[tiled], kSide);
  GpuLaunch launch(kernel, kernel.host.multiply(tiles), threads);
  SmallVector<Value> corner(info.axisCount);
  kernel.delinearize(launch.tile, info.parallel, tiles, corner);

  // The loads that go against the stores pass through shared memory, as far as there is room.
  SmallVector<std::pair<Value, Value>> staged;
  int64_t room = kernel.target.getChip().getStaticSharedBytes();
  for (const Accessor &accessor : info.accessors) {
    int64_t bytes = kSide * kPitch * std::max<int64_t>(getElementBytes(accessor.type), 4);
    if (isa<ir::LoadOp>(accessor.op) && accessor.getStride(axis) == 1 && accessor.getStride(innermost) != 0 &&
        bytes <= room) {
      room -= bytes;
      staged.emplace_back(accessor.op->getResult(0), launch.allocateShared(kSide * kPitch, accessor.type));
    }
  }

  // Neighbouring threads go along `fast`.
  auto sweep = [&](size_t fast, size_t slow, function_ref<void(Point &, Value position)> body) {
    kernel.loop(kernel.number(0), kernel.number(kSide), threads / kSide, [&](Value first) {
      SmallVector<Value> at = corner;
      SmallVector<Value> within(info.axisCount);
      within[fast] = b.remU(launch.thread, kSide);
      within[slow] = b.add(first, b.divU(launch.thread, kSide));
      Value exists = b.constant(b.getI1Type(), 1);
      for (size_t tiled : {axis, innermost}) {
        at[tiled] = b.add(b.mul(corner[tiled], kSide), within[tiled]);
        if (info.count(getAxisSet(tiled)).value_or(1) % kSide != 0)
          exists = b.bitAnd(exists, b.lessU(at[tiled], kernel.pass(info.op.getSizes()[tiled])));
      }
      kernel.branch(exists, [&] {
        Point point(kernel, at);
        body(point, b.add(b.mul(within[innermost], kPitch), within[axis]));
      });
    });
  };
  sweep(axis, innermost, [&](Point &point, Value position) {
    for (auto [loaded, shared] : staged)
      launch.store(point.get(loaded)[0], shared, position);
  });
  gpu::BarrierOp::create(b);
  sweep(innermost, axis, [&](Point &point, Value position) {
    for (auto [loaded, shared] : staged)
      point.set(loaded, {launch.load(shared, position)});
    point.run(info.effects);
  });
}

} // namespace kiln
