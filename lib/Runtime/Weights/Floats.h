// Converts a checkpoint's tensors to the floating dtypes that a model was compiled with.
#pragma once

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/TensorView.h"

namespace kiln::runtime {

bool isFloat(manifest::DType dtype);

/// Rounds as PyTorch does, but throws if a finite value becomes infinite. Both dtypes are floating.
Mapping convertFloats(const NamedTensor &source, manifest::DType dtype);

} // namespace kiln::runtime
