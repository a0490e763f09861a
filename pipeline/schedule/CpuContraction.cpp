#include "pipeline/schedule/CpuLoops.h"
#include "pipeline/schedule/Factors.h"

#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace kiln {
namespace {

/// The sums that stay in registers: 6 rows of 2 vectors leave 4 of the 16 registers for the factors.
constexpr int64_t kRegisterRows = 6;
constexpr int64_t kRegisterVectors = 2;
/// A tile's copies of both factors and its sums stay in the second cache, and one column of registers' worth in the
/// first.
constexpr int64_t kTileRows = 144;
constexpr int64_t kTileColumns = 256;
constexpr int64_t kTileDepth = 256;

/// Each tile of the product copies its factors, a few values of k at a time, to buffers of its own. So what the inner
/// loop reads is contiguous, whatever the factors are made from.
class ContractionSchedule {
public:
  ContractionSchedule(Kernel &kernel, Contraction contraction)
      : kernel(kernel), b(kernel.b), contraction(contraction), type(contraction.reduce.getType(0)),
        lanes(kernel.target.getChip().vectorBytes / getElementBytes(type)), width(kRegisterVectors * lanes),
        rows(fit(contraction.m, kTileRows, kRegisterRows)), columns(fit(contraction.n, kTileColumns, width)),
        depth(fit(contraction.k, kTileDepth, 1)), pitch(columns + width) {
    if (llvm::has_single_bit(contraction.n))
      alongN = chooseCpuPack(kernel, getInnermost(contraction.n), 1);
    if (llvm::has_single_bit(contraction.k))
      alongK = chooseCpuPack(kernel, getInnermost(contraction.k), 1);
  }

  void run() {
    Value m = kernel.count(contraction.m);
    Value n = kernel.count(contraction.n);
    Value k = kernel.count(contraction.k);
    Value tilesM = kernel.divideUp(m, rows);
    Value tilesN = kernel.divideUp(n, columns);
    forEachTile(kernel, kernel.host.multiply({kernel.count(contraction.batch), tilesM, tilesN}), [&](Value tile) {
      Factors factors(kernel, contraction, b.divU(b.divU(tile, tilesN), tilesM));
      firstM = b.mul(b.remU(b.divU(tile, tilesN), tilesM), rows);
      firstN = b.mul(b.remU(tile, tilesN), columns);
      countM = b.minU(b.sub(m, firstM), rows);
      countN = b.minU(b.sub(n, firstN), columns);
      // The sums, then the right factor, then the left one.
      memory = memref::AllocOp::create(b, MemRefType::get(((rows + depth) * pitch) + (rows * depth), type),
                                       b.getI64IntegerAttr(64));
      clear(0, (rows + depth) * pitch);
      kernel.loop(kernel.number(0), k, depth, [&](Value firstK) {
        Value countK = b.minU(b.sub(k, firstK), depth);
        copyFactors(factors, firstK, countK);
        kernel.loop(kernel.number(0), countN, width, [&](Value column) {
          kernel.loop(kernel.number(0), countM, kRegisterRows, [&](Value row) { multiply(row, column, countK); });
        });
      });
      finish(factors);
      memref::DeallocOp::create(b, memory)->setAttr(kTemporaryAttribute, b.getUnitAttr());
    });
  }

private:
  /// A multiple of `unit` of at most about `most`, and no more than the axes need.
  int64_t fit(AxisSet axes, int64_t most, int64_t unit) const {
    return static_cast<int64_t>(llvm::alignTo(std::min(kernel.info.count(axes).value_or(most), most), unit));
  }

  Value locateSum(Value row, Value column) { return b.add(b.mul(row, pitch), column); }
  Value locateRight(Value k, Value column) { return locateSum(b.add(k, rows), column); }
  Value locateLeft(Value row, Value k) { return b.add(b.add(b.mul(row, depth), k), (rows + depth) * pitch); }

  Value load(Value position, int64_t count) {
    if (count == 1)
      return memref::LoadOp::create(b, memory, position);
    return vector::LoadOp::create(b, VectorType::get(count, type), memory, position);
  }

  void store(Value value, Value position) {
    if (isa<VectorType>(value.getType()))
      vector::StoreOp::create(b, value, memory, position);
    else
      memref::StoreOp::create(b, value, memory, position);
  }

  void clear(int64_t begin, int64_t end) {
    kernel.loop(kernel.number(begin), kernel.number(end), 1, [&](Value position) { store(b.zero(type), position); });
  }

  void copyFactors(Factors &factors, Value firstK, Value countK) {
    kernel.loop(kernel.number(0), countK, 1, [&](Value k) {
      forEachPack(kernel, kernel.number(0), countN, alongN, [&](Value column, const Pack *pack) {
        store(factors.get(/*isLeft=*/false, b.add(firstN, column), b.add(firstK, k), pack), locateRight(k, column));
      });
    });
    // The rows that only fill up the registers repeat the last one.
    Value filled = b.mul(b.divU(b.add(countM, kRegisterRows - 1), kRegisterRows), kRegisterRows);
    kernel.loop(kernel.number(0), filled, 1, [&](Value row) {
      Value m = b.add(firstM, b.minU(row, b.sub(countM, 1)));
      forEachPack(kernel, kernel.number(0), countK, alongK, [&](Value k, const Pack *pack) {
        store(factors.get(/*isLeft=*/true, m, b.add(firstK, k), pack), locateLeft(row, k));
      });
    });
  }

  void multiply(Value firstRow, Value firstColumn, Value countK) {
    Kernel::Values places;
    for (int64_t row = 0; row < kRegisterRows; ++row)
      for (int64_t column = 0; column < width; column += lanes)
        places.push_back(locateSum(b.add(firstRow, row), b.add(firstColumn, column)));
    Kernel::Values sums = llvm::map_to_vector(places, [&](Value place) { return load(place, lanes); });
    sums = kernel.loop(kernel.number(0), countK, 1, sums, [&](Value k, ValueRange carried) {
      Kernel::Values rights;
      for (int64_t column = 0; column < width; column += lanes)
        rights.push_back(load(locateRight(k, b.add(firstColumn, column)), lanes));
      Kernel::Values next;
      for (int64_t row = 0; row < kRegisterRows; ++row) {
        Value left = vector::BroadcastOp::create(b, rights[0].getType(), load(locateLeft(b.add(firstRow, row), k), 1));
        for (Value right : rights)
          next.push_back(kernel.multiplyAdd(left, right, carried[next.size()]));
      }
      return next;
    });
    for (auto [sum, place] : llvm::zip(sums, places))
      store(sum, place);
  }

  void finish(Factors &factors) {
    kernel.loop(kernel.number(0), countM, 1, [&](Value row) {
      forEachPack(kernel, kernel.number(0), countN, alongN, [&](Value column, const Pack *pack) {
        factors.finish(b.add(firstM, row), b.add(firstN, column), load(locateSum(row, column), pack ? pack->width : 1),
                       pack);
      });
    });
  }

  Kernel &kernel;
  TensorBuilder &b;
  Contraction contraction;
  Type type;
  /// Of one vector, and of a row of registers.
  int64_t lanes;
  int64_t width;
  /// Of a tile.
  int64_t rows;
  int64_t columns;
  int64_t depth;
  /// No power of two, so that a column does not fall into a few sets of the cache.
  int64_t pitch;
  Pack alongN;
  Pack alongK;
  Value firstM, firstN, countM, countN;
  Value memory;
};

} // namespace

void scheduleCpuContraction(Kernel &kernel, const Contraction &contraction) {
  ContractionSchedule(kernel, contraction).run();
}

} // namespace kiln
