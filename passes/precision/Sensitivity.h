// Finds the ops whose rounding error a later op would magnify. Where a hazard passes forwards from
// a value that may not fit, a sensitivity passes backwards from an ill-conditioned op.
#pragma once

#include "passes/precision/Hazards.h"

namespace kiln::precision {

/// From an op to the one that magnifies its error.
using Magnifiers = llvm::DenseMap<mlir::Operation *, mlir::Operation *>;

/// No sensitivity comes out of an op that `isTrusted` accepts.
Magnifiers findMagnifiers(mlir::ModuleOp module, const Hazards &hazards,
                          llvm::function_ref<bool(mlir::Operation *)> isTrusted);

} // namespace kiln::precision
