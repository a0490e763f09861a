#include "pipeline/schedule/RowPass.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace kiln {
namespace {

using Partials = RowPass::Partials;

/// The loops of one thread over the reduced axes from `axis` on. The first half of `partials` takes the packs, and the
/// second the single points that are left over.
Partials loopOverPoints(Point &row, const Pack &along, const RowPass &pass, size_t axis, SmallVector<Value> coordinates,
                        const Partials &partials) {
  Kernel &kernel = row.kernel;
  const FusionInfo &info = kernel.info;
  Value size = info.op.getSizes()[axis];
  bool isInnermost = axis + 1 == info.axisCount;
  auto [begin, end] = axis == info.parallelCount ? getShare(row, size, isInnermost ? along.width : 1)
                                                 : std::pair(kernel.number(0), kernel.pass(size));
  if (!isInnermost) {
    return RowPass::loop(kernel, begin, end, 1, partials, [&](Value index, const Partials &carried) {
      coordinates[axis] = index;
      return loopOverPoints(row, along, pass, axis + 1, coordinates, carried);
    });
  }
  auto run = [&](Value from, Value to, const Pack &pack, ArrayRef<Lanes> own) {
    return RowPass::loop(kernel, from, to, pack.width, Partials(own), [&](Value index, const Partials &carried) {
      coordinates[axis] = index;
      Point point(row, coordinates, &pack);
      return pass.step(point, carried);
    });
  };
  if (along.width == 1)
    return run(begin, end, along, partials);
  Value middle = kernel.b.sub(end, kernel.b.remU(kernel.b.sub(end, begin), along.width));
  Partials all = run(begin, middle, along, ArrayRef(partials).take_front(partials.size() / 2));
  all.append(run(middle, end, Pack(), ArrayRef(partials).take_back(partials.size() / 2)));
  return all;
}

} // namespace

SmallVector<RowPass, 2> RowPass::findAll(const FusionInfo &info) {
  SmallVector<RowPass, 2> passes;
  auto getPass = [&](unsigned number) -> RowPass & {
    passes.resize(std::max<size_t>(passes.size(), number + 1));
    return passes[number];
  };
  for (ir::ReduceOp reduce : info.reduces)
    getPass(info.getLevel(reduce) - 1).reduces.push_back(reduce);
  for (Operation *effect : info.effects)
    if (info.op.getSequential() || (info.getAxes(effect) & info.reduced))
      getPass(info.getLevel(effect)).effects.push_back(effect);
  return passes;
}

SmallVector<Operation *> RowPass::findRowEffects(const FusionInfo &info) {
  return llvm::filter_to_vector(info.effects, [&](Operation *effect) {
    return !info.op.getSequential() && !(info.getAxes(effect) & info.reduced);
  });
}

void RowPass::prepare(Point &row) const {
  const FusionInfo &info = row.kernel.info;
  SmallVector<Operation *> all(effects);
  llvm::append_range(all, reduces);
  // Other values stay in the loop, which may have no turn in which they would be valid.
  row.hoist(all, [&](Operation *op) { return info.getLevel(op) > 0 && !(info.getAxes(op) & info.reduced); });
}

Partials RowPass::start(Point &point) const {
  Partials partials;
  for (ir::ReduceOp reduce : reduces)
    for (Value value : reduce.isOrdered() ? reduce.getInits() : reduce.getIdentities())
      partials.push_back(point.spread(point.get(value)));
  return partials;
}

Partials RowPass::step(Point &point, const Partials &partials, Value guard) const {
  Partials values;
  for (ir::ReduceOp reduce : reduces)
    for (Value value : reduce.getValues())
      values.push_back(point.get(value));
  Partials next = combine(point, partials, values);
  point.run(effects, guard);
  return next;
}

Partials RowPass::combine(Point &point, const Partials &left, const Partials &right) const {
  Partials combined;
  size_t taken = 0;
  for (ir::ReduceOp reduce : reduces) {
    SmallVector<Lanes> arguments(ArrayRef(left).slice(combined.size(), reduce.getNumResults()));
    llvm::append_range(arguments, ArrayRef(right).slice(taken, reduce.getValues().size()));
    taken += reduce.getValues().size();
    for (const Lanes &lanes : point.combine(reduce, arguments))
      combined.push_back(point.spread(lanes));
  }
  return combined;
}

Partials RowPass::foldLanes(Point &row, const Partials &partials, int64_t width) const {
  if (width == 1)
    return partials;
  Pack half{.axis = row.kernel.info.axisCount - 1, .width = width / 2};
  auto take = [&](int64_t first) {
    return llvm::map_to_vector(partials, [&](const Lanes &lanes) -> Lanes {
      if (!row.kernel.isCpu())
        return Lanes(ArrayRef(lanes).slice(first, half.width));
      if (half.width == 1)
        return {row.getLane(lanes, first)};
      return {vector::ShuffleOp::create(row.kernel.b, lanes[0], lanes[0],
                                        llvm::to_vector(llvm::seq(first, first + half.width)))};
    });
  };
  Point point(row, row.getCoordinates(), &half);
  Partials lower = take(0);
  return foldLanes(row, combine(point, lower, take(half.width)), half.width);
}

void RowPass::finish(Point &row, const Partials &partials) const {
  ArrayRef<Lanes> rest = partials;
  for (ir::ReduceOp reduce : reduces) {
    SmallVector<Lanes> results(rest.take_front(reduce.getNumResults()));
    rest = rest.drop_front(results.size());
    if (!reduce.isOrdered() && !llvm::equal(reduce.getInits(), reduce.getIdentities())) {
      auto arguments = llvm::map_to_vector(reduce.getInits(), [&](Value init) { return row.get(init); });
      arguments.append(results);
      results = row.combine(reduce, arguments);
    }
    for (auto [result, lanes] : llvm::zip(reduce.getResults(), results))
      row.set(result, lanes);
  }
}

Partials RowPass::loop(Kernel &kernel, Value begin, Value end, int64_t step, const Partials &partials,
                       function_ref<Partials(Value, const Partials &)> body) {
  auto flatten = [](const Partials &nested) {
    SmallVector<Value> flat;
    for (const Lanes &lanes : nested)
      flat.append(lanes);
    return flat;
  };
  auto nest = [&](ValueRange flat) {
    Partials nested = partials;
    auto next = flat.begin();
    for (Lanes &lanes : nested)
      for (Value &lane : lanes)
        lane = *next++;
    return nested;
  };
  return nest(kernel.loop(begin, end, step, flatten(partials),
                          [&](Value index, ValueRange carried) { return flatten(body(index, nest(carried))); }));
}

std::pair<Value, Value> getShare(Point &row, Value count, int64_t unit) {
  Kernel &kernel = row.kernel;
  Value all = kernel.pass(count);
  if (!kernel.info.op.getSplit())
    return {kernel.number(0), all};
  TensorBuilder &host = kernel.host;
  Value parts = kernel.info.op.getParallel()[0];
  Value share =
      kernel.pass(host.mul(host.divU(host.add(kernel.divideUp(count, unit), host.sub(parts, 1)), parts), unit));
  Value begin = kernel.b.minU(kernel.b.mul(row.getCoordinates()[0], share), all);
  return {begin, kernel.b.add(begin, kernel.b.minU(share, kernel.b.sub(all, begin)))};
}

void runRow(Point &row, const Pack &along) {
  const FusionInfo &info = row.kernel.info;
  for (const RowPass &pass : RowPass::findAll(info)) {
    pass.prepare(row);
    Partials partials = pass.start(row);
    size_t count = partials.size();
    if (along.width > 1) {
      Point packed(row, row.getCoordinates(), &along);
      Partials wide = llvm::map_to_vector(partials, [&](const Lanes &lanes) { return packed.spread(lanes); });
      partials.insert(partials.begin(), wide.begin(), wide.end());
    }
    partials = loopOverPoints(row, along, pass, info.parallelCount, SmallVector<Value>(row.getCoordinates()), partials);
    if (along.width > 1) {
      Partials folded = pass.foldLanes(row, Partials(ArrayRef(partials).take_front(count)), along.width);
      partials = pass.combine(row, folded, Partials(ArrayRef(partials).take_back(count)));
    }
    pass.finish(row, partials);
  }
  row.run(RowPass::findRowEffects(info));
}

} // namespace kiln
