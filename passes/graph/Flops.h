#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln {

/// Twice the multiply-adds of a matmul, convolution or attention op; else 0.
Size contractionFlops(mlir::Operation *op);

} // namespace kiln
