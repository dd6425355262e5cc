#pragma once

#include "passes/exec/Outliner.h"

namespace kiln {

/// The insertions and scatters of a function that will write into their bases.
class Updates {
public:
  /// Prepares the function for them. A concatenation that appends becomes an insertion into an
  /// extension, and what a failed call must put back is preserved.
  explicit Updates(mlir::FunctionOpInterface function);

  bool isInPlace(mlir::Operation *op) const { return inPlace.contains(op); }
  /// The function's kernels. None reads memory after that has been overwritten.
  llvm::SmallVector<Subgraph, 0> groupIntoKernels() const;

private:
  /// The ops of `kernel` that it would run too late.
  llvm::SmallVector<mlir::Operation *> lateReadersIn(const Subgraph &kernel) const;

  mlir::FunctionOpInterface function;
  llvm::DenseSet<mlir::Operation *> inPlace;
  /// For a tensor that is no reshape, the ops from which on its memory may be overwritten.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Operation *, 2>> deadlines;
};

} // namespace kiln
