#pragma once

#include "passes/targets/cpu/Microkernel.h"

namespace kiln::cpu::aarch64 {

llvm::ArrayRef<Microkernel> neonMicrokernels();

} // namespace kiln::cpu::aarch64
