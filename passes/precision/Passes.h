// Passes from the `kiln` dialect to itself that narrow its dtypes.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/precision/Passes.h.inc"

void registerPrecisionPasses();

namespace precision {

/// On a module that has been narrowed: the name of its `Format`.
inline constexpr llvm::StringLiteral kFormat = "kiln.precision";
/// On a module whose mixed precision was fitted to samples.
inline constexpr llvm::StringLiteral kCalibrated = "kiln.calibrated";
/// On a module that `--kiln-narrow-64bit` has been applied to.
inline constexpr llvm::StringLiteral kNarrowed = "kiln.narrowed";

} // namespace precision
} // namespace kiln
