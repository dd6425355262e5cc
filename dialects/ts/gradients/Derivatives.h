// Reverse-mode differentiation of the core ops that a definition builds.
#pragma once

#include "dialects/ts/operators/Composites.h"

namespace kiln::ts {

/// The gradient of each of `inputs`, given that of each result of `function`. A result may have
/// none. `function` is built here, and what the gradients do not need of it is left unused.
Tensors pullBack(llvm::function_ref<Tensors(const Tensors &)> function, const Tensors &inputs,
                 llvm::ArrayRef<OptionalTensor> seeds);

/// `x`, as a constant for every `pullBack` of this expansion.
Tensor detached(const Tensor &x);

/// The gradient of operand `index` of an elementwise op, given that of its result.
OptionalTensor gradientOfMap(MapOp op, unsigned index, const Tensor &gradient);

} // namespace kiln::ts
