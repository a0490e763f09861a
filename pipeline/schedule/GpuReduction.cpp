#include "pipeline/schedule/GpuLaunch.h"
#include "pipeline/schedule/RowPass.h"

#include <mlir/Dialect/Complex/IR/Complex.h>

#include <deque>

using namespace mlir;

namespace kiln {
namespace {

using Partials = RowPass::Partials;

constexpr std::pair<StringLiteral, gpu::AllReduceOperation> kSubgroupKinds[] = {
    {"arith.addf", gpu::AllReduceOperation::ADD},          {"arith.addi", gpu::AllReduceOperation::ADD},
    {"arith.mulf", gpu::AllReduceOperation::MUL},          {"arith.muli", gpu::AllReduceOperation::MUL},
    {"arith.maximumf", gpu::AllReduceOperation::MAXIMUMF}, {"arith.minimumf", gpu::AllReduceOperation::MINIMUMF},
    {"arith.maxnumf", gpu::AllReduceOperation::MAXNUMF},   {"arith.minnumf", gpu::AllReduceOperation::MINNUMF},
    {"arith.maxsi", gpu::AllReduceOperation::MAXSI},       {"arith.minsi", gpu::AllReduceOperation::MINSI},
    {"arith.maxui", gpu::AllReduceOperation::MAXUI},       {"arith.minui", gpu::AllReduceOperation::MINUI},
    {"arith.andi", gpu::AllReduceOperation::AND},          {"arith.ori", gpu::AllReduceOperation::OR},
    {"arith.xori", gpu::AllReduceOperation::XOR},
};

/// A thread keeps up to this many points in registers from pass to pass, if their code is short enough.
constexpr int64_t kMostKeptPoints = 16;
constexpr int64_t kMostKeptCost = 1500;

std::optional<gpu::AllReduceOperation> findSubgroupKind(ir::ReduceOp reduce) {
  Block &combiner = *reduce.getBody();
  if (reduce.getNumResults() == 1 && reduce.getType(0).isIntOrFloat() && combiner.getOperations().size() == 2 &&
      std::ranges::is_permutation(llvm::to_vector(combiner.front().getOperands()),
                                  llvm::to_vector_of<Value>(combiner.getArguments())))
    for (auto [name, kind] : kSubgroupKinds)
      if (name == combiner.front().getName().getStringRef())
        return kind;
  return std::nullopt;
}

/// How a block is laid over rows. Both numbers are powers of two.
struct Layout {
  /// Neighbouring threads share a row, and otherwise they have neighbouring rows.
  bool alongRows;
  int64_t threadsPerRow;
  int64_t rowsPerBlock;
  Pack pack;
};

Layout chooseLayout(Kernel &kernel) {
  const FusionInfo &info = kernel.info;
  int64_t block = GpuLaunch::getBlockSize(kernel);
  int64_t subgroup = kernel.target.getChip().subgroupSize;
  auto roundUp = [&](int64_t count) {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(std::clamp<int64_t>(count, 1, block)));
  };
  int64_t rows = info.count(info.parallel).value_or(INT32_MAX);
  std::optional<int64_t> points = info.count(info.reduced);
  Layout layout{.alongRows = info.readsAlongRows()};
  if (layout.alongRows) {
    ArrayRef<uint32_t> factors = kernel.settings.unrollFactors;
    layout.pack =
        choosePack(kernel, info.axisCount - 1, factors.empty() ? kWidestAccess : llvm::bit_floor(factors.back()),
                   /*mayTest=*/false);
    int64_t packs =
        points && !info.op.getSplit() ? *points / layout.pack.width : 4 * (info.op.getSplit() ? block : 128);
    // Within one subgroup no barrier is needed.
    layout.threadsPerRow = std::max(roundUp(std::min(packs, subgroup)), roundUp(llvm::divideCeilSigned(packs, 4)));
  } else {
    constexpr int64_t kCoalesced = 32;
    constexpr int64_t kEnoughRows = 1 << 16;
    bool needsThreads = info.count(info.parallel).value_or(0) < kEnoughRows;
    int64_t most = block / roundUp(std::min(rows, kCoalesced));
    layout.threadsPerRow = needsThreads ? std::min(most, roundUp(points.value_or(INT32_MAX) / 16)) : 1;
  }
  layout.rowsPerBlock =
      std::max(std::min(block / layout.threadsPerRow, roundUp(rows)), subgroup / layout.threadsPerRow);
  return layout;
}

/// Every thread goes through every pass, since others wait for it. One that has no row does the last again, and stores
/// nothing. The order in which values are combined depends on the shape alone.
class ReductionSchedule {
public:
  ReductionSchedule(Kernel &kernel, Layout chosen)
      : kernel(kernel), info(kernel.info), b(kernel.b), layout(std::move(chosen)), rows(kernel.count(info.parallel)),
        launch(kernel, kernel.divideUp(rows, layout.rowsPerBlock), layout.threadsPerRow * layout.rowsPerBlock),
        packCounts(info.op.getSizes()) {
    int64_t inner = layout.alongRows ? layout.threadsPerRow : layout.rowsPerBlock;
    member = b.remU(launch.thread, inner);
    slot = b.divU(launch.thread, inner);
    if (!layout.alongRows)
      std::swap(member, slot);
    packCounts.back() = kernel.host.divU(packCounts.back(), layout.pack.width);
    packs = kernel.host.multiply(ArrayRef(packCounts).drop_front(info.parallelCount));
  }

  void run() {
    Value number = b.add(b.mul(launch.tile, layout.rowsPerBlock), slot);
    hasRow = b.constant(b.getI1Type(), 1);
    if (getConstantIntValue(kernel.host.remU(rows, layout.rowsPerBlock)) != 0) {
      hasRow = b.lessU(number, kernel.pass(rows));
      number = b.minU(number, b.sub(kernel.pass(rows), 1));
    }
    SmallVector<Value> coordinates(info.axisCount);
    kernel.delinearize(number, info.parallel, coordinates);
    Point row(kernel, coordinates);
    SmallVector<RowPass, 2> passes = RowPass::findAll(info);
    if (passes.size() > 1)
      keepPoints(row);
    for (const RowPass &pass : passes) {
      pass.prepare(row);
      Partials partials = pass.foldLanes(row, runShare(row, pass), layout.pack.width);
      if (!pass.reduces.empty())
        pass.finish(row, combineThreads(row, pass, partials));
    }
    kernel.branch(b.bitAnd(hasRow, b.equal(member, 0)), [&] { row.run(RowPass::findRowEffects(info)); });
  }

private:
  SmallVector<Value> locate(const Point &row, Value pack) {
    SmallVector<Value> coordinates(row.getCoordinates());
    kernel.delinearize(pack, info.reduced, packCounts, coordinates);
    coordinates.back() = b.mul(coordinates.back(), layout.pack.width);
    return coordinates;
  }

  void keepPoints(const Point &row) {
    int64_t count = getConstantIntValue(packs).value_or(INT32_MAX);
    int64_t own = llvm::divideCeilSigned(count, layout.threadsPerRow) * layout.pack.width;
    if (own > kMostKeptPoints || own * info.cost > kMostKeptCost)
      return;
    for (int64_t first = 0; first < count; first += layout.threadsPerRow) {
      Value pack = b.add(member, first);
      bool mayEnd = first + layout.threadsPerRow > count;
      keptExist.push_back(mayEnd ? b.lessU(pack, count) : b.constant(b.getI1Type(), 1));
      kept.emplace_back(row, locate(row, mayEnd ? b.minU(pack, count - 1) : pack), &layout.pack);
    }
  }

  Partials runShare(Point &row, const RowPass &pass) {
    Point packed(row, row.getCoordinates(), &layout.pack);
    Partials partials = pass.start(packed);
    for (auto [point, exists] : llvm::zip(kept, keptExist))
      for (auto [old, next] : llvm::zip(partials, pass.step(point, partials, b.bitAnd(hasRow, exists))))
        for (auto [lane, nextLane] : llvm::zip(old, next))
          lane = b.select(exists, nextLane, lane);
    if (!kept.empty())
      return partials;
    auto [begin, end] = getShare(row, packs, /*unit=*/1);
    return RowPass::loop(kernel, b.add(begin, member), end, layout.threadsPerRow, partials,
                         [&](Value pack, const Partials &carried) {
                           Point point(row, locate(row, pack), &layout.pack);
                           return pass.step(point, carried, hasRow);
                         });
  }

  Value exchange(Value value, int64_t distance) {
    Type type = value.getType();
    if (type.isIndex())
      return b.resize(exchange(b.resize(value, b.getI64Type()), distance), type);
    if (isa<ComplexType>(type)) {
      Value real = exchange(complex::ReOp::create(b, value), distance);
      return complex::CreateOp::create(b, type, real, exchange(complex::ImOp::create(b, value), distance));
    }
    return gpu::ShuffleOp::create(b, value, static_cast<int32_t>(distance),
                                  static_cast<int32_t>(kernel.target.getChip().subgroupSize), gpu::ShuffleMode::XOR)
        .getShuffleResult();
  }

  Partials combineSubgroup(Point &row, ir::ReduceOp reduce, Partials partials, int64_t cluster, int64_t stride) {
    if (std::optional<gpu::AllReduceOperation> kind = findSubgroupKind(reduce); kind && cluster > 1)
      return {{gpu::SubgroupReduceOp::create(b, partials[0][0], *kind, /*uniform=*/true, cluster, stride)}};
    for (int64_t distance = 1; distance < cluster; distance *= 2) {
      // Both partners put the lower one first, so that they agree even where the combiner breaks a tie by order.
      Value isLower = b.equal(b.bitAnd(member, distance), 0);
      Partials first;
      Partials second;
      for (const Lanes &own : partials) {
        Value other = exchange(own[0], distance * stride);
        first.push_back({b.select(isLower, own[0], other)});
        second.push_back({b.select(isLower, other, own[0])});
      }
      first.append(second);
      partials = row.combine(reduce, first);
    }
    return partials;
  }

  Partials combineThreads(Point &row, const RowPass &pass, const Partials &own) {
    int64_t stride = layout.alongRows ? 1 : layout.rowsPerBlock;
    int64_t cluster = std::clamp<int64_t>(kernel.target.getChip().subgroupSize / stride, 1, layout.threadsPerRow);
    Partials partials;
    for (ir::ReduceOp reduce : pass.reduces)
      partials.append(combineSubgroup(
          row, reduce, Partials(ArrayRef(own).slice(partials.size(), reduce.getNumResults())), cluster, stride));
    int64_t clusters = layout.threadsPerRow / cluster;
    if (clusters == 1)
      return partials;

    auto buffers = llvm::map_to_vector(partials, [&](const Lanes &lanes) {
      return launch.allocateShared(clusters * layout.rowsPerBlock, lanes[0].getType());
    });
    auto getPosition = [&](Value number) { return b.add(b.mul(number, layout.rowsPerBlock), slot); };
    kernel.branch(b.equal(b.remU(member, cluster), 0), [&] {
      for (auto [lanes, buffer] : llvm::zip(partials, buffers))
        launch.store(lanes[0], buffer, getPosition(b.divU(member, cluster)));
    });
    gpu::BarrierOp::create(b);
    auto load = [&](Value number) {
      return llvm::map_to_vector(buffers,
                                 [&](Value buffer) { return Lanes{launch.load(buffer, getPosition(number))}; });
    };
    return RowPass::loop(kernel, kernel.number(1), kernel.number(clusters), 1, load(kernel.number(0)),
                         [&](Value number, const Partials &carried) {
                           Point inner(row, row.getCoordinates());
                           return pass.combine(inner, carried, load(number));
                         });
  }

  Kernel &kernel;
  const FusionInfo &info;
  TensorBuilder &b;
  Layout layout;
  Value rows;
  GpuLaunch launch;
  /// Along each axis, and in all of a row.
  SmallVector<Value> packCounts;
  Value packs;
  /// The thread's number among those of its row, and the row's among those of the block.
  Value member;
  Value slot;
  Value hasRow;
  std::deque<Point> kept;
  SmallVector<Value> keptExist;
};

} // namespace

bool scheduleGpuReduction(Kernel &kernel) {
  if (!kernel.info.isFree || !kernel.info.reduced)
    return false;
  Layout layout = chooseLayout(kernel);
  // The partial results of one pass must fit in shared memory beside those of the others.
  int64_t bytes = 0;
  for (ir::ReduceOp reduce : kernel.info.reduces)
    for (Type type : reduce.getResultTypes())
      bytes += std::max<int64_t>(getElementBytes(type), 4);
  int64_t subgroup = kernel.target.getChip().subgroupSize;
  int64_t slots = layout.threadsPerRow * layout.rowsPerBlock / (layout.alongRows ? subgroup : 1);
  if (layout.threadsPerRow == 1 || bytes * slots > kernel.target.getChip().getStaticSharedBytes())
    return false;
  ReductionSchedule(kernel, std::move(layout)).run();
  return true;
}

} // namespace kiln
