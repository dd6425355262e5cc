#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::ts {

/// What `--kiln-follow-quantized` does to a method. A second call changes nothing.
void followQuantizedTensors(mlir::func::FuncOp method);

} // namespace kiln::ts
