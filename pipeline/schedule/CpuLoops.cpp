#include "pipeline/schedule/CpuLoops.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace kiln {

void forEachTile(Kernel &kernel, Value tiles, function_ref<void(Value)> body) {
  TensorBuilder &b = kernel.b;
  Value zero = kernel.number(0);
  Value one = kernel.number(1);
  // A plain update is several times as fast as an atomic one.
  bool isShared = !kernel.info.hasAtomics && getConstantIntValue(tiles) != 1;
  Operation *loop =
      isShared ? scf::ParallelOp::create(b, zero, tiles, one).getOperation() : scf::ForOp::create(b, zero, tiles, one);
  kernel.host.setInsertionPoint(loop);
  Block &block = loop->getRegion(0).front();
  b.setInsertionPoint(block.getTerminator());
  body(getConstantIntValue(tiles) == 1 ? zero : block.getArgument(0));
}

void forEachPack(Kernel &kernel, Value begin, Value end, const Pack &pack,
                 function_ref<void(Value, const Pack *)> body) {
  Value middle = begin;
  if (pack.width > 1) {
    // Tiles are whole packs, so only the axis itself can leave a rest.
    bool isExact = kernel.info.count(getAxisSet(pack.axis)).value_or(1) % pack.width == 0;
    middle = isExact ? end : kernel.b.sub(end, kernel.b.remU(kernel.b.sub(end, begin), pack.width));
    kernel.loop(begin, middle, pack.width, [&](Value first) { body(first, &pack); });
  }
  kernel.loop(middle, end, 1, [&](Value first) { body(first, nullptr); });
}

Pack chooseCpuPack(Kernel &kernel, size_t axis, int64_t vectors) {
  const FusionInfo &info = kernel.info;
  // Narrow floats are computed as f32, and vectors of 64 lanes mostly cost time to compile.
  int64_t width = vectors * kernel.target.getChip().vectorBytes / std::clamp<int64_t>(info.widestBytes, 4, 8);
  uint64_t size = info.count(getAxisSet(axis)).value_or(width);
  width = std::min(width, static_cast<int64_t>(llvm::bit_floor(std::max<uint64_t>(size, 1))));
  // A branch would be built once for each lane.
  bool branches = llvm::any_of(*info.op.getBody(), [](Operation &op) { return isa<RegionBranchOpInterface>(op); });
  return choosePack(kernel, axis, branches ? 1 : width, /*mayTest=*/false);
}

} // namespace kiln
