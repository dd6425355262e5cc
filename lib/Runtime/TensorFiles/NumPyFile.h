// NumPy's .npy and .npz files.
#pragma once

#include "lib/Runtime/Base/AtomicFile.h"
#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/TensorView.h"

namespace kiln::runtime {

/// The result points into `file`, or into a row-major copy that is added to `copies`.
TensorView parseNpy(Bytes file, std::vector<Mapping> &copies);
void writeNpy(AtomicFile &file, const NamedTensor &array);

/// Whether `file` is a zip archive that starts with an array, or holds nothing.
bool isNpz(Bytes file);
std::vector<NamedTensor> parseNpz(Bytes file, std::vector<Mapping> &copies);
void writeNpz(AtomicFile &file, std::span<const NamedTensor> arrays);

} // namespace kiln::runtime
