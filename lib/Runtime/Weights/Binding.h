// Gives a compiled model other weights.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Execution/ExternalKernels.h"
#include "lib/Runtime/Weights/Names.h"

namespace kiln::runtime {

/// Returns `artifact` with every weight rebuilt that `stateDict` affects; the rest are shared.
/// What to say of unknown and missing names is up to the caller, who has a `NameCheck` for it.
Artifact bindWeights(const Artifact &artifact, std::span<const NamedTensor> stateDict,
                     const Renaming &renaming, int threads, const KernelSource &kernels);

} // namespace kiln::runtime
