// Makes an artifact from what the compiler has produced.
#pragma once

#include "lib/Runtime/Base/TensorView.h"
#include "lib/Runtime/Execution/ExternalKernels.h"

namespace kiln::runtime {

/// Writes a whole artifact, and fills in every blob of `manifest`.
///
/// `parameters` and `keep` follow the manifest's `parameters`. A kept one is stored, so that the
/// weights made from it can be rebuilt from a `state_dict` that lacks it. A parameter that is not
/// kept and is no weight's source needs no data. Weights are prepared and written one at a time.
/// `prepareCode` may be empty. Where it is for another architecture, `prepareHere` is the same
/// code for this one.
void writeArtifact(const std::string &path, manifest::ManifestT manifest, Bytes code,
                   Bytes prepareCode, std::span<const TensorView> parameters,
                   const std::vector<bool> &keep, Bytes prepareHere = {},
                   const KernelSource &kernels = nullptr);

} // namespace kiln::runtime
