// Gives a compiled model other weights.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"

namespace kiln::runtime {

/// Returns `artifact` with every weight rebuilt that `stateDict` affects; the rest are shared.
/// `prefix` is what the artifact's names have in front of those in `stateDict`.
Artifact bindWeights(const Artifact &artifact, std::span<const NamedTensor> stateDict,
                     std::string_view prefix, int threads);

} // namespace kiln::runtime
