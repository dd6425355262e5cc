// The safetensors format.
#pragma once

#include "lib/Runtime/Base/AtomicFile.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

namespace kiln::runtime {

/// The tensors point into `file`, and are in the order of its header.
std::vector<NamedTensor> parseSafetensors(Bytes file, Metadata &metadata);

void writeSafetensors(AtomicFile &file, std::span<const NamedTensor> tensors,
                      const Metadata &metadata);

} // namespace kiln::runtime
