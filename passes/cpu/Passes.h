// The CPU back end.
#pragma once

#include "passes/codegen/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/cpu/Passes.h.inc"

/// The passes, and the `--kiln-to-cpu` pipeline.
void registerCpuPasses();

/// From a graph of core ops to the LLVM dialect.
void buildCpuPipeline(mlir::OpPassManager &passes, llvm::StringRef cpu);

/// The last steps of that pipeline: of a module's loops and arithmetic, and of all of it.
void lowerLoopsToLlvm(mlir::OpPassManager &code);
void lowerToLlvm(mlir::OpPassManager &code);

} // namespace kiln
