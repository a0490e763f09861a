#pragma once

#include "pipeline/backend/vulkan/Row.h"

namespace kiln::vulkan {

/// The parts of a memref. Those that its type fixes are constants, so that they fold even inside a loop that carries
/// it.
struct View {
  /// `parts` is in the order of the fields.
  View(CodeBuilder &b, mlir::MemRefType type, mlir::ValueRange parts);
  /// All of a root, in row-major order. `dynamicSizes` are those that the type leaves open.
  static View ofWhole(CodeBuilder &b, mlir::MemRefType type, mlir::Value root, mlir::ValueRange dynamicSizes);

  Values getParts() const;

  /// Where the element at `indices` starts in the root.
  Run locate(CodeBuilder &b, const Element &element, mlir::ValueRange indices) const;

  /// An i32: the number of the root.
  mlir::Value root;
  /// An i32: the bytes from the root's start to what `offset` counts from. Only a change of the element type moves it.
  mlir::Value base;
  mlir::Value offset;
  Values sizes;
  Values strides;

private:
  View() = default;
};

} // namespace kiln::vulkan
