#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln {

/// Where a gather reads, or a scatter writes, for one element.
struct Place {
  Index index;
  /// A `bool` element. Where it is false, the op has faulted.
  mlir::Value isInRange;
};

Place placeOf(ElementBuilder &elements, GatherOp op, const Index &ofResult);
Place placeOf(ElementBuilder &elements, ScatterOp op, const Index &ofUpdate);

} // namespace kiln
