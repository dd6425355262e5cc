#pragma once

#include "passes/targets/cpu/Microkernel.h"

namespace kiln::cpu {

/// Does what `kiln.expand_nibbles` does, from panels to panels. `blocks` counts those of one
/// column.
void expandPanels(Emitter &emitter, const Microkernel &microkernel, mlir::Value nibbles,
                  mlir::Value bytes, const Size &blocks);

} // namespace kiln::cpu
