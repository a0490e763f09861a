#include "pipeline/schedule/CpuLoops.h"
#include "pipeline/schedule/RowPass.h"
#include "pipeline/schedule/Scratch.h"

#include <deque>

using namespace mlir;

namespace kiln {
namespace {

using Partials = RowPass::Partials;

/// The rows of a tile. Their partial results stay in the first cache, and their points make runs of a few pages.
constexpr int64_t kTileRows = 2048;
/// How many points of its rows a pack takes between loading its partial results and storing them. A CPU follows that
/// many runs at once, and the ways of its first cache hold them even if they are a power of two apart.
constexpr int64_t kPointsAtOnce = 4;

class ColumnSchedule {
public:
  ColumnSchedule(Kernel &kernel, RowPass pass, Pack across)
      : kernel(kernel), info(kernel.info), b(kernel.b), pass(std::move(pass)), across(std::move(across)) {}

  void run() {
    int64_t wanted = getForAxis(kernel.settings.tileSizes, 0, 1).value_or(kTileRows);
    auto rows = static_cast<int64_t>(
        llvm::alignTo(std::min(wanted, info.count(getAxisSet(across.axis)).value_or(wanted)), across.width));
    SmallVector<Value> lengths(info.parallelCount, kernel.number(1));
    lengths.back() = kernel.number(rows);
    forEachTile(kernel, lengths, [&](const Tile &tile) {
      for (ir::ReduceOp reduce : pass.reduces)
        for (Type type : reduce.getResultTypes())
          memory.emplace_back(kernel, lengths.back(), type);
      runTile(tile);
      memory.clear();
    });
  }

private:
  /// Calls `update` with each pack of the tile's rows and its partial results, and stores what it returns.
  void sweep(const Tile &tile, function_ref<Partials(Point &row, const Partials &)> update) {
    SmallVector<Value> at = tile.begins;
    at.resize(info.axisCount);
    forEachPack(kernel, tile.begins.back(), tile.ends.back(), across, [&](Value first, const Pack *pack) {
      at[across.axis] = first;
      Point row(kernel, at, pack);
      Value position = b.sub(first, tile.begins.back());
      Partials partials;
      for (Scratch &each : memory)
        partials.push_back({each.load(position, row.getWidth())});
      for (auto [each, lanes] : llvm::zip(memory, update(row, partials)))
        each.store(lanes[0], position);
    });
  }

  void runTile(const Tile &tile) {
    sweep(tile, [&](Point &row, const Partials &) { return pass.start(row); });
    Point corner(kernel, tile.begins);
    auto [begin, end] = getShare(corner, info.op.getSizes().back(), /*unit=*/1);
    kernel.loop(begin, end, kPointsAtOnce, [&, end = end](Value first) {
      Value last = b.minU(b.add(first, kPointsAtOnce), end);
      sweep(tile, [&](Point &row, const Partials &partials) {
        SmallVector<Value> at(row.getCoordinates());
        return RowPass::loop(kernel, first, last, 1, partials, [&](Value index, const Partials &carried) {
          at.back() = index;
          Point point(row, at);
          return pass.step(point, carried);
        });
      });
    });
    sweep(tile, [&](Point &row, const Partials &partials) {
      pass.finish(row, partials);
      row.run(RowPass::findRowEffects(info));
      return Partials();
    });
  }

  Kernel &kernel;
  const FusionInfo &info;
  TensorBuilder &b;
  RowPass pass;
  Pack across;
  /// One for each partial result.
  std::deque<Scratch> memory;
};

} // namespace

bool scheduleCpuColumns(Kernel &kernel) {
  const FusionInfo &info = kernel.info;
  SmallVector<RowPass, 2> passes = RowPass::findAll(info);
  if (info.isSmall() || info.parallelCount == 0 || !llvm::has_single_bit(info.reduced) || passes.size() != 1 ||
      info.count(info.reduced).value_or(INT64_MAX) <= 2 * kPointsAtOnce)
    return false;
  for (ir::ReduceOp reduce : info.reduces)
    if (!llvm::all_of(reduce.getResultTypes(), Scratch::holdsVectors))
      return false;
  size_t axis = info.parallelCount - 1;
  Pack across = chooseCpuPack(kernel, axis, info.getOps(), chooseVectors(kernel, info.getOps()));
  // One pack that takes all rows reads in order anyway.
  if (across.width == 1 || info.count(getAxisSet(axis)).value_or(INT64_MAX) <= across.width)
    return false;
  ColumnSchedule(kernel, passes[0], std::move(across)).run();
  return true;
}

} // namespace kiln
