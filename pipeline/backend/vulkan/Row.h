/// Loads, stores and atomics of any width, on a row of integers of one width.
#pragma once

#include "pipeline/backend/vulkan/Splitter.h"

namespace kiln::vulkan {

/// How an element of a memref lies in memory.
struct Element {
  Element(mlir::Type type, bool hasInt64);

  /// Converts one scalar to and from an integer of `bits`.
  mlir::Value toBits(CodeBuilder &b, mlir::Value value) const;
  mlir::Value fromBits(CodeBuilder &b, mlir::Value value) const;

  mlir::Type scalar;
  /// What a scalar takes: 8, 16, 32 or 64.
  unsigned bits;
  /// The scalars in an element, and those from its start to the next one's.
  int64_t count = 1;
  int64_t stride = 1;
};

/// Consecutive integers in a row.
struct Run {
  /// An i32 that counts in `bits`.
  mlir::Value start;
  unsigned bits;
  /// A power of two that the byte offset of the start is known to be a multiple of.
  uint64_t alignment = 1;
};

struct Row {
  Values load(CodeBuilder &b, const Run &run, int64_t count) const;
  void store(CodeBuilder &b, const Run &run, mlir::ValueRange values) const;
  /// Atomically replaces one integer with what `change` makes of it, and returns the old one. It must fit in a cell.
  mlir::Value update(CodeBuilder &b, const Run &run, llvm::function_ref<mlir::Value(mlir::Value)> change) const;

  mlir::Value cells;
  /// The bits that each cell holds. It is 32 if any access has another width.
  unsigned cellBits = 32;
  /// True for the memory of one thread, whose cells have at least 32 bits whatever they hold.
  bool isPrivate = false;
  /// True if four words can be moved at once.
  bool hasQuads = false;

private:
  Values loadCells(CodeBuilder &b, const Run &run, int64_t count) const;
  void storeCells(CodeBuilder &b, const Run &run, mlir::ValueRange values) const;
  mlir::Value updateCell(CodeBuilder &b, mlir::Value index, llvm::function_ref<mlir::Value(mlir::Value)> change) const;
};

/// The same bits as integers of another width. The low ones come first, and the last result is filled with zeros.
Values regroup(CodeBuilder &b, mlir::ValueRange integers, unsigned bits);

} // namespace kiln::vulkan
