// Operands that a kernel copies from memory as they lie, through views and padding with zeros.
#pragma once

#include "dialects/kiln/Indexing.h"

namespace kiln {

/// Elements that follow one another in memory.
struct DirectRead {
  mlir::Value tensor;
  /// That of the first.
  Size offset;
  /// Unless all of these hold, the elements are padding.
  Shape conditions;
};

/// Follows element `index` of `value` through every view and padding. Gives nothing unless the
/// elements that the symbol `lane` runs over stay together.
std::optional<DirectRead> traceVector(mlir::Value value, Index index, const Size &lane);

/// The use to read from memory for `operand`: the furthest, through views and padding, in which
/// neighbours along the last dimension are still neighbours.
mlir::OpOperand &furthestContiguousUse(mlir::OpOperand &operand);

} // namespace kiln
