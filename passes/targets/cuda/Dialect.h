// The `cuda` dialect. Dialect.td describes it.
#pragma once

#include "passes/targets/cpu/Dialect.h"

#include "passes/targets/cuda/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "passes/targets/cuda/Attributes.h.inc"

namespace kiln::cuda {

/// `architecture` is such as `sm_80`. `host` names the CPU that simulates the GPU, or else any of
/// the architecture that launches its kernels.
llvm::Expected<TargetAttr> targetNamed(llvm::StringRef architecture, bool allowsTF32,
                                       llvm::StringRef host, bool isSimulated,
                                       mlir::MLIRContext *context);

inline constexpr int64_t kWarpSize = 32;
/// The widest access to memory, and the alignment that every tensor has at least.
inline constexpr int64_t kVectorBytes = 16;
/// The least that any of the architectures lets a block have.
inline constexpr int64_t kMostSharedBytes = int64_t{99} * 1024;
/// A block of more threads would leave each too few registers.
inline constexpr int64_t kMostThreads = 512;
/// A kernel's parameters take at most 32764 bytes.
inline constexpr int64_t kMostParameters = 4095;

} // namespace kiln::cuda
