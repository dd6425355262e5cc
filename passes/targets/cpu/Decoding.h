// Attention of so few queries that reading the keys and values is all its cost.
#pragma once

#include "passes/targets/cpu/Dialect.h"

namespace kiln::cpu {

/// Has the op attend in parts if it has few queries, or in those calls in which it has one.
void layOutForDecoding(AttentionOp op);

} // namespace kiln::cpu
