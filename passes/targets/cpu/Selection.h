#pragma once

#include "passes/targets/cpu/Dialect.h"

namespace kiln::cpu {

/// Turns the op into a `cpu.select`, if its rows may be long and only a part of it is used.
void selectInPlaceOfSorting(ArgsortOp op);

} // namespace kiln::cpu
