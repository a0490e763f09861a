#include "pipeline/backend/vulkan/Row.h"

#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace kiln::vulkan {
namespace {

constexpr int64_t kQuad = 4;
constexpr uint64_t kQuadBytes = 16;

Value getPosition(CodeBuilder &b, Value start, int64_t step = 0) {
  return arith::IndexCastUIOp::create(b, b.getIndexType(), b.add(start, step));
}

/// The cell that `run` starts in.
Run toCells(CodeBuilder &b, const Run &run, unsigned cellBits) {
  Value start = run.bits >= cellBits ? b.mul(run.start, run.bits / cellBits)
                                     : b.shiftRight(run.start, llvm::Log2_32(cellBits / run.bits));
  return {start, cellBits, run.alignment};
}

/// Where in its word a narrow run starts.
Value getShift(CodeBuilder &b, const Run &run) { return b.bitAnd(b.mul(run.start, run.bits), 31); }

Run advance(CodeBuilder &b, const Run &run, int64_t steps) { return {b.add(run.start, steps), run.bits}; }

/// How many integers from the start of a run fill whole cells.
int64_t countWhole(const Run &run, int64_t count, unsigned cellBits) {
  if (run.bits >= cellBits)
    return count;
  return run.alignment * 8 < cellBits ? 0 : llvm::alignDown(count, cellBits / run.bits);
}

} // namespace

Element::Element(Type type, bool hasInt64) : scalar(type) {
  if (auto vector = dyn_cast<VectorType>(type)) {
    scalar = vector.getElementType();
    count = vector.getNumElements();
  } else if (auto complex = dyn_cast<ComplexType>(type)) {
    scalar = complex.getElementType();
    count = 2;
  }
  stride = llvm::PowerOf2Ceil(count);
  unsigned width = !scalar.isIndex() ? scalar.getIntOrFloatBitWidth() : hasInt64 ? 64 : 32;
  bits = std::max<unsigned>(8, llvm::PowerOf2Ceil(width));
}

Value Element::toBits(CodeBuilder &b, Value value) const {
  if (scalar.isIndex())
    return b.createOrFold<arith::IndexCastOp>(b.getIntegerType(bits), value);
  Type exact = b.getIntegerType(scalar.getIntOrFloatBitWidth());
  if (scalar.isInteger() && !scalar.isSignlessInteger())
    value = UnrealizedConversionCastOp::create(b, exact, value).getResult(0);
  return b.resize(b.bitcast(value, exact), b.getIntegerType(bits));
}

Value Element::fromBits(CodeBuilder &b, Value value) const {
  if (scalar.isIndex())
    return b.createOrFold<arith::IndexCastOp>(scalar, value);
  value = b.resize(value, b.getIntegerType(scalar.getIntOrFloatBitWidth()));
  if (scalar.isInteger() && !scalar.isSignlessInteger())
    return UnrealizedConversionCastOp::create(b, scalar, value).getResult(0);
  return b.bitcast(value, scalar);
}

Values regroup(CodeBuilder &b, ValueRange integers, unsigned bits) {
  Type type = b.getIntegerType(bits);
  Values groups;
  uint64_t done = 0;
  for (Value integer : integers) {
    unsigned width = integer.getType().getIntOrFloatBitWidth();
    for (unsigned taken = 0; taken < width;) {
      unsigned filled = done % bits;
      Value piece = b.shiftLeft(b.resize(b.shiftRight(integer, taken), type), filled);
      groups.push_back(filled == 0 ? piece : b.bitOr(groups.pop_back_val(), piece));
      unsigned length = std::min(width - taken, bits - filled);
      taken += length;
      done += length;
    }
  }
  return groups;
}

Values Row::loadCells(CodeBuilder &b, const Run &run, int64_t count) const {
  Values loaded;
  while (hasQuads && run.alignment >= kQuadBytes && count - std::ssize(loaded) >= kQuad) {
    Value quad = vector::LoadOp::create(b, VectorType::get(kQuad, b.getI32Type()), cells,
                                        getPosition(b, run.start, loaded.size()));
    llvm::append_range(loaded, vector::ToElementsOp::create(b, quad).getElements());
  }
  while (std::ssize(loaded) < count)
    loaded.push_back(b.resize(memref::LoadOp::create(b, cells, getPosition(b, run.start, loaded.size())),
                              b.getIntegerType(cellBits)));
  return loaded;
}

void Row::storeCells(CodeBuilder &b, const Run &run, ValueRange values) const {
  int64_t done = 0;
  for (; hasQuads && run.alignment >= kQuadBytes && std::ssize(values) - done >= kQuad; done += kQuad) {
    Value quad = vector::FromElementsOp::create(b, VectorType::get(kQuad, b.getI32Type()), values.slice(done, kQuad));
    vector::StoreOp::create(b, quad, cells, getPosition(b, run.start, done));
  }
  for (Value value : values.drop_front(done)) {
    Value cell = b.resize(value, cast<MemRefType>(cells.getType()).getElementType());
    memref::StoreOp::create(b, cell, cells, getPosition(b, run.start, done++));
  }
}

Value Row::updateCell(CodeBuilder &b, Value index, function_ref<Value(Value)> change) const {
  if (isPrivate) {
    Value old = loadCells(b, {index, cellBits}, 1).front();
    storeCells(b, {index, cellBits}, change(old));
    return old;
  }
  auto atomic = memref::GenericAtomicRMWOp::create(b, cells, getPosition(b, index));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(atomic.getBody());
  memref::AtomicYieldOp::create(b, change(atomic.getCurrentValue()));
  return atomic;
}

Values Row::load(CodeBuilder &b, const Run &run, int64_t count) const {
  int64_t whole = countWhole(run, count, cellBits);
  Values loaded;
  if (whole > 0)
    loaded = regroup(b, loadCells(b, toCells(b, run, cellBits), whole * run.bits / cellBits), run.bits);
  while (std::ssize(loaded) < count) {
    Run next = advance(b, run, loaded.size());
    Value word = loadCells(b, toCells(b, next, cellBits), 1).front();
    loaded.push_back(b.resize(b.shiftRight(word, getShift(b, next)), b.getIntegerType(run.bits)));
  }
  return loaded;
}

void Row::store(CodeBuilder &b, const Run &run, ValueRange values) const {
  int64_t whole = countWhole(run, std::ssize(values), cellBits);
  if (whole > 0) {
    Run first = toCells(b, run, cellBits);
    storeCells(b, first, regroup(b, values.take_front(whole), cellBits));
  }
  // Other threads may be storing to the rest of the word. Clearing and then setting bits would need no loop, but two
  // threads that store to one element would then mix their values, and a reader could see the cleared bits.
  for (Value value : values.drop_front(whole))
    update(b, advance(b, run, whole++), [&](Value) { return value; });
}

Value Row::update(CodeBuilder &b, const Run &run, function_ref<Value(Value)> change) const {
  if (run.bits == cellBits)
    return updateCell(b, run.start, change);
  Value shift = getShift(b, run);
  auto extract = [&](Value word) { return b.resize(b.shiftRight(word, shift), b.getIntegerType(run.bits)); };
  Value others = b.bitXor(b.shiftLeft(b.i32(llvm::maxUIntN(run.bits)), shift), -1);
  return extract(updateCell(b, toCells(b, run, cellBits).start, [&](Value word) {
    Value changed = b.shiftLeft(b.resize(change(extract(word)), b.getI32Type()), shift);
    return b.bitOr(b.bitAnd(word, others), changed);
  }));
}

} // namespace kiln::vulkan
