// Quantised models. Kiln holds a quantised tensor as the real numbers that it stands for.
#pragma once

#include "lib/Import/Torch.h"

namespace kiln {

/// What a packed-parameter object holds, as a tuple of plain values; nothing for another object.
/// dialects/ts/operators/Quantization.cpp and Recurrent.cpp read these tuples.
std::optional<c10::IValue> unpackParameters(const c10::IValue &object);

/// Follows quantised tensors through the ordinary operators of a method. A result that PyTorch
/// rounds to its input's scale is rounded, and a use that is not known to be right is refused.
void followQuantizedTensors(mlir::func::FuncOp method);

} // namespace kiln
