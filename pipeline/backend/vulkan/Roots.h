#pragma once

#include "pipeline/backend/vulkan/FlatKernel.h"
#include "pipeline/backend/vulkan/Row.h"

namespace kiln::vulkan {

/// The buffers that a kernel's memrefs are views of: its arguments, allocations, globals and dynamic shared memory.
/// SPIR-V has no pointer that could be either of two, so each access needs to know which it may reach.
class Roots {
public:
  Roots(mlir::func::FuncOp kernel, const Features &features, mlir::SymbolTableCollection &symbols);

  /// The numbers of the roots that `memref` may be a view of.
  llvm::ArrayRef<unsigned> find(mlir::Value memref) const;

  /// The type of the row that stands for a memref argument.
  mlir::MemRefType getRowType(mlir::BlockArgument argument) const;
  void setRow(mlir::BlockArgument argument, mlir::Value cells);
  /// Makes the rows of all other roots.
  mlir::LogicalResult declareRows(CodeBuilder &b);

  const Row &getRow(unsigned number) const { return roots[number].row; }

private:
  struct Root {
    mlir::Value first;
    /// The widths that it is accessed with, or-ed together.
    unsigned widths = 0;
    bool hasAtomics = false;
    Row row;
  };

  void add(mlir::Value memref, mlir::Attribute name);
  void follow(mlir::Value memref, unsigned number);
  void chooseCells(Root &root) const;
  mlir::LogicalResult declare(Root &root, CodeBuilder &b);
  mlir::FailureOr<mlir::DenseI32ArrayAttr> packTable(mlir::Operation *use, mlir::Attribute contents) const;

  const Features &features;
  mlir::SymbolTableCollection &symbols;
  llvm::SmallVector<Root> roots;
  /// Globals by their symbols, and the dynamic shared memory.
  llvm::DenseMap<mlir::Attribute, unsigned> named;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<unsigned, 1>> reached;
};

} // namespace kiln::vulkan
