// The CPU target.
#pragma once

#include "passes/targets/common/Program.h"
#include "passes/targets/cpu/Dialect.h"

#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/targets/cpu/Passes.h.inc"

/// The passes, and the `--kiln-to-cpu` pipeline.
void registerCpuPasses();

/// From planned kernels to the LLVM dialect.
void addCpuCodegen(mlir::OpPassManager &passes);

/// The last steps of that: of a module's loops and arithmetic, and of all of it.
void lowerLoopsToLlvm(mlir::OpPassManager &code);
void lowerToLlvm(mlir::OpPassManager &code);

namespace cpu {
/// The rewrite that the layout applies.
inline constexpr llvm::StringLiteral kWinograd = "winograd";
inline constexpr llvm::StringLiteral kWinogradSummary =
    "On a CPU, a 3x3 convolution takes fewer multiplications, and rounds more";
} // namespace cpu

} // namespace kiln
