// A kernel computes only the elements that are read, so it can pass over a bad index or a zero
// divisor at which PyTorch fails.
#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln::ts {

class UnreadFaults {
public:
  /// Notes which of the ops that one call expanded to can fail on the values of its `arguments`.
  /// The indices that a definition makes itself are in range.
  void noteCall(llvm::iterator_range<mlir::Block::iterator> expansion, mlir::ValueRange arguments);

  /// Adds a check for each such op, unless all its elements are read or none can fail.
  void addChecks(mlir::Operation *method) const;

private:
  llvm::DenseSet<mlir::Operation *> fallible;
};

} // namespace kiln::ts
