// The target for NVIDIA GPUs.
#pragma once

#include "passes/targets/common/Program.h"
#include "passes/targets/cuda/Dialect.h"

#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/targets/cuda/Passes.h.inc"

/// The passes, and the `--kiln-to-cuda` pipeline.
void registerCudaPasses();

/// From planned kernels to the LLVM and NVVM dialects.
void addCudaCodegen(mlir::OpPassManager &passes);

} // namespace kiln
