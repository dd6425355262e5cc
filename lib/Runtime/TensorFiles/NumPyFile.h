// NumPy's .npy and .npz files.
#pragma once

#include "lib/Runtime/Base/AtomicFile.h"
#include "lib/Runtime/TensorFiles/FileContents.h"

namespace kiln::runtime {

/// Adds the array to `contents`, row-major and little-endian.
void parseNpy(Bytes file, std::string name, FileContents &contents);
void writeNpy(AtomicFile &file, const NamedTensor &array);

/// Whether `file` is a zip archive that starts with an array, or holds nothing.
bool isNpz(Bytes file);
void parseNpz(Bytes file, FileContents &contents);
void writeNpz(AtomicFile &file, std::span<const NamedTensor> arrays);

} // namespace kiln::runtime
