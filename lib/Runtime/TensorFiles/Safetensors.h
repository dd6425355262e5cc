// The safetensors format.
#pragma once

#include "lib/Runtime/Base/AtomicFile.h"
#include "lib/Runtime/TensorFiles/FileContents.h"

namespace kiln::runtime {

/// Floats of 8 bits are read as the `f16` values that they equal.
void parseSafetensors(Bytes file, FileContents &contents);

void writeSafetensors(AtomicFile &file, std::span<const NamedTensor> tensors,
                      const Metadata &metadata);

} // namespace kiln::runtime
