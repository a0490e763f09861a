#include "pipeline/hlo/Computation.h"
#include "pipeline/hlo/Lowerings.h"
#include "pipeline/hlo/scalar/Meanings.h"

using namespace mlir;

namespace kiln::hlo {
namespace {

/// One pass of a merge sort, in which each place finds its element by a binary search. So all places are independent,
/// and whatever the comparison says, no index leaves its two runs.
class Merge {
public:
  Merge(TensorBuilder &b, ValueRange tensors, size_t dimension, Value length, TensorBuilder::Elements comesFirst)
      : b(b), tensors(tensors), dimension(dimension), length(length), comesFirst(comesFirst) {}

  /// The elements at `at` once runs of `width`, a power of two, are merged in pairs.
  Values find(ValueRange at, Value width) {
    Value place = b.bitAnd(at[dimension], b.sub(b.mul(width, 2), 1));
    Value left = b.sub(at[dimension], place);
    Value leftCount = b.minU(width, b.sub(length, left));
    Value right = b.add(left, leftCount);
    Value rightCount = b.minU(width, b.sub(length, right));

    // How many of the elements in front of `place` come from the left run.
    Values bounds = {b.sub(place, b.minU(place, rightCount)), b.minU(place, leftCount)};
    Value taken = b.repeatWhile(
        bounds, [&](ValueRange now) { return b.lessU(now[0], now[1]); },
        [&](ValueRange now) -> Values {
          Value middle = b.shiftRight(b.add(now[0], now[1]), 1);
          Value tooMany = isBefore(at, b.sub(b.add(right, place), b.add(middle, 1)), b.add(left, middle));
          return {b.select(tooMany, now[0], b.add(middle, 1)), b.select(tooMany, middle, now[1])};
        })[0];

    Value last = b.sub(length, 1);
    Value fromLeft = b.minU(b.add(left, taken), last);
    Value fromRight = b.minU(b.add(right, b.sub(place, taken)), last);
    Value takesRight = b.bitAnd(b.lessU(b.sub(place, taken), rightCount),
                                b.bitOr(b.equal(taken, leftCount), isBefore(at, fromRight, fromLeft)));
    return read(at, b.select(takesRight, fromRight, fromLeft));
  }

private:
  Values read(Values at, Value index) {
    at[dimension] = index;
    return llvm::map_to_vector(tensors, [&](Value tensor) { return b.extract(tensor, at); });
  }

  Value isBefore(ValueRange at, Value first, Value second) {
    Values pairs;
    Values firsts = read(at, first);
    for (auto [one, other] : llvm::zip(firsts, read(at, second)))
      pairs.append({one, other});
    return comesFirst(pairs);
  }

  TensorBuilder &b;
  ValueRange tensors;
  size_t dimension;
  Value length;
  TensorBuilder::Elements comesFirst;
};

/// A bare `<` or `>` of floats gives a NaN no place, and a merge by it would lose elements. Here NaN is greatest.
Value orderNans(TensorBuilder &b, Value comesFirst, ValueRange pairs) {
  using arith::CmpFPredicate;
  auto comparison = comesFirst.getDefiningOp<arith::CmpFOp>();
  if (!comparison || !llvm::is_contained(pairs, comparison.getLhs()) || !llvm::is_contained(pairs, comparison.getRhs()))
    return comesFirst;
  Value lesser = comparison.getLhs();
  Value greater = comparison.getRhs();
  if (llvm::is_contained({CmpFPredicate::OGT, CmpFPredicate::OGE}, comparison.getPredicate()))
    std::swap(lesser, greater);
  else if (!llvm::is_contained({CmpFPredicate::OLT, CmpFPredicate::OLE}, comparison.getPredicate()))
    return comesFirst;
  Value isNumber = arith::CmpFOp::create(b, CmpFPredicate::ORD, lesser, lesser);
  Value isNan = arith::CmpFOp::create(b, CmpFPredicate::UNO, greater, greater);
  return b.bitOr(comesFirst, b.bitAnd(isNumber, isNan));
}

} // namespace

Values sort(TensorBuilder &b, ValueRange tensors, size_t dimension, TensorBuilder::Elements comesFirst) {
  checkSameShape(b, tensors);
  Values sizes = b.getSizes(tensors[0]);
  auto types = llvm::map_to_vector(tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
  Values state = {b.index(1)};
  for (auto [tensor, type] : llvm::zip(tensors, types))
    state.push_back(b.cast(tensor, TensorBuilder::getTensorType(sizes, type)));
  state = b.repeatWhile(
      state, [&](ValueRange now) { return b.lessU(now[0], sizes[dimension]); },
      [&](ValueRange now) {
        Merge merge(b, now.drop_front(), dimension, sizes[dimension], comesFirst);
        Values next = generateAll(b, sizes, types, [&](ValueRange at) { return merge.find(at, now[0]); });
        next.insert(next.begin(), b.mul(now[0], 2));
        return next;
      });
  return Values(ValueRange(state).drop_front());
}

Lowered findTop(TensorBuilder &b, Value tensor, Value k) {
  auto type = cast<RankedTensorType>(tensor.getType());
  std::optional<Kind> kind = getKind(type.getElementType());
  if (type.getRank() == 0 || !kind || kind == Kind::Complex)
    return emitError(b.getLoc()) << "top_k needs real numbers in at least one dimension, not " << type;
  Value values = getSignless(b, tensor);
  Values sizes = b.getSizes(values);
  b.check(b.bitAnd(b.compare(arith::CmpIPredicate::ule, k, sizes.back()), isAtMost(b, sizes.back(), INT32_MAX)),
          b.message() << "cannot take the top " << k << " of " << sizes.back()
                      << " elements, or has more than 2^31 - 1");
  size_t last = sizes.size() - 1;
  Values sorted = sort(b, {values, makeIota(b, sizes, last, b.getI32Type())}, last, [&](ValueRange pairs) {
    return kind == Kind::Float ? compareTotally(b, ComparisonDirection::GT, pairs[0], pairs[1])
                               : compare(b, ComparisonDirection::GT, *kind, pairs[0], pairs[1]);
  });
  sizes.back() = k;
  return llvm::map_to_vector(sorted, [&](Value all) {
    return generate(b, sizes, getElementTypeOrSelf(all), [&](ValueRange at) { return b.extract(all, at); });
  });
}

Lowered lower(TensorBuilder &b, stablehlo::SortOp op, ValueRange operands) {
  FailureOr<Computation> comparator = Computation::get(op.getBody());
  if (failed(comparator))
    return failure();
  return sort(
      b, operands,
      llvm::mod(static_cast<int64_t>(op.getDimension()), cast<RankedTensorType>(operands[0].getType()).getRank()),
      [&](ValueRange pairs) { return orderNans(b, (*comparator)(b, pairs)[0], pairs); });
}

Lowered lower(TensorBuilder &b, chlo::TopKOp op, ValueRange) {
  return findTop(b, op.getOperand(), b.index(static_cast<int64_t>(op.getK())));
}

} // namespace kiln::hlo
