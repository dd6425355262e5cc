#pragma once

#include "passes/graph/user/GenericFunction.h"

namespace kiln {

/// Whether `function` repeats the same dimensions of its arguments at `types` as at its examples,
/// whose ranks they have. PyTorch broadcasts whatever it is given, but a C function only does what
/// its examples needed.
bool broadcastsAsExamples(GenericFunction &function, mlir::TypeRange types);

} // namespace kiln
