// The back end for NVIDIA GPUs.
#pragma once

#include "passes/codegen/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/cuda/Passes.h.inc"

/// The passes, and the `--kiln-to-cuda` pipeline.
void registerCudaPasses();

/// From a graph of core ops to the LLVM and NVVM dialects.
void buildCudaPipeline(mlir::OpPassManager &passes, llvm::StringRef arch, bool allowsTF32);

} // namespace kiln
