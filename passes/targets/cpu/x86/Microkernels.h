#pragma once

#include "passes/targets/cpu/Microkernel.h"

namespace kiln::cpu::x86 {

llvm::ArrayRef<Microkernel> sse2Microkernels();
llvm::ArrayRef<Microkernel> avxMicrokernels();
llvm::ArrayRef<Microkernel> avx512Microkernels();

} // namespace kiln::cpu::x86
