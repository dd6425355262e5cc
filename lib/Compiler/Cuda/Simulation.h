#pragma once

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace kiln {

/// Rewrites NVPTX kernels as lib/Runtime/Simulator/Abi.h describes: every access to memory and
/// every NVVM intrinsic becomes a call of the simulator. Fails for what it does not simulate.
llvm::Error retargetToSimulator(llvm::Module &module);

} // namespace kiln
