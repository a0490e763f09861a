#include "pipeline/schedule/CpuLoops.h"
#include "pipeline/schedule/RowPass.h"

using namespace mlir;

namespace kiln {
namespace {

/// The points of a tile: enough that finding it costs nothing, and few enough that there are tiles for all threads.
constexpr int64_t kTilePoints = 4096;
/// Along both axes of a transpose. The lines of such a tile stay in the first cache.
constexpr int64_t kTransposedSide = 32;
/// What a size that is not known is taken for.
constexpr int64_t kUsualSize = 256;

class RowSchedule {
public:
  explicit RowSchedule(Kernel &kernel) : kernel(kernel), info(kernel.info), b(kernel.b), count(info.parallelCount) {
    // Several sums at once hide the latency of an addition, as long as the code stays short.
    int64_t vectors = info.reduced && info.cost < 20 ? 4 : 1;
    if (!kernel.settings.unrollFactors.empty())
      vectors = llvm::bit_floor(kernel.settings.unrollFactors.back());
    if (info.readsAlongRows())
      along = chooseCpuPack(kernel, info.axisCount - 1, vectors);
    else if (count > 0)
      across = chooseCpuPack(kernel, count - 1, vectors);
    chooseTile();
  }

  void run() {
    SmallVector<Value> tiles;
    for (auto [size, length] : llvm::zip(info.op.getSizes(), tile))
      tiles.push_back(kernel.divideUp(size, length));
    forEachTile(kernel, kernel.host.multiply(tiles), [&](Value number) {
      SmallVector<Value> at(info.axisCount);
      kernel.delinearize(number, info.parallel, tiles, at);
      runTile(at, 0);
    });
  }

private:
  void chooseTile() {
    tile.assign(count, 1);
    std::optional<size_t> transposed = info.findTransposedAxis();
    int64_t room =
        info.op.getSplit() ? 1 : kTilePoints / std::max<int64_t>(info.count(info.reduced).value_or(kUsualSize), 1);
    for (size_t axis = count; axis-- > 0;) {
      int64_t size = info.count(getAxisSet(axis)).value_or(INT32_MAX);
      int64_t length =
          transposed ? (axis == transposed || axis + 1 == count ? kTransposedSide : 1) : std::max<int64_t>(room, 1);
      length = getForAxis(kernel.settings.tileSizes, axis, count).value_or(length);
      if (axis + 1 == count)
        length = static_cast<int64_t>(llvm::alignTo(length, across.width));
      tile[axis] = std::clamp<int64_t>(size, 1, length);
      room /= size == INT32_MAX ? std::min(tile[axis], kUsualSize) : tile[axis];
    }
  }

  /// `at` has coordinates before `axis`, and numbers of tiles from there on.
  void runTile(SmallVector<Value> at, size_t axis) {
    if (count == 0) {
      Point row(kernel, at);
      return runRow(row, along);
    }
    Value size = info.op.getSizes()[axis];
    bool isWhole = getConstantIntValue(size) == tile[axis];
    Value begin = isWhole ? kernel.number(0) : b.mul(at[axis], tile[axis]);
    Value end = isWhole ? size : b.minU(b.add(begin, tile[axis]), size);
    if (axis + 1 < count) {
      auto body = [&](Value index) {
        at[axis] = index;
        runTile(at, axis + 1);
      };
      return tile[axis] == 1 ? body(begin) : kernel.loop(begin, end, 1, body);
    }
    Point outer(kernel, at);
    if (info.isFree && !info.reduced)
      outer.hoist(info.effects, [&](Operation *op) { return !(info.getAxes(op) & getAxisSet(axis)); });
    forEachPack(kernel, begin, end, across, [&](Value first, const Pack *pack) {
      at[axis] = first;
      Point row(outer, at, pack);
      runRow(row, along);
    });
  }

  Kernel &kernel;
  const FusionInfo &info;
  TensorBuilder &b;
  /// Of the parallel axes.
  size_t count;
  /// At most one is wider than 1.
  Pack along;
  Pack across;
  SmallVector<int64_t> tile;
};

} // namespace

void scheduleCpuRows(Kernel &kernel) { RowSchedule(kernel).run(); }

} // namespace kiln
