#pragma once

#include "dialects/exec/Ops.h"
#include "passes/targets/common/Emitter.h"

namespace kiln::cpu {

/// Does what `kiln.expand_nibbles` does, from panels to panels. `blocks` counts those of one
/// column, and `lanes` the sums that a vector holds.
void expandPanels(Emitter &emitter, exec::PackingAttr packing, int64_t lanes, mlir::Value nibbles,
                  mlir::Value bytes, const Size &blocks);

} // namespace kiln::cpu
