// The weights of quantised models.
#pragma once

#include "lib/Import/TorchScript/Torch.h"

namespace kiln {

/// What a packed-parameter object holds, as a tuple of plain values; nothing for another object.
/// dialects/ts/operators/Quantization.cpp, Recurrent.cpp and Mobile.cpp read these tuples. A table
/// of embeddings is one tensor.
std::optional<c10::IValue> unpackParameters(const c10::IValue &object);

} // namespace kiln
