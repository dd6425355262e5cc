// Reads NumPy's .npy and .npz files.
#pragma once

#include "lib/Runtime/Mapping.h"
#include "lib/Runtime/TensorView.h"

namespace kiln::runtime {

/// The result points into `file`, or into a row-major copy that is added to `copies`.
TensorView parseNpy(Bytes file, std::vector<Mapping> &copies);

/// Whether a zip archive starts with an array.
bool isNpz(Bytes file);
std::vector<NamedTensor> parseNpz(Bytes file, std::vector<Mapping> &copies);

} // namespace kiln::runtime
