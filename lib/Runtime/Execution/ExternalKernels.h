// Where the C functions that a model calls come from: only from what its caller supplied.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/Manifest_generated.h"

#include <functional>
#include <span>

namespace kiln::runtime {

/// Gives the kernel of a symbol, or null.
using KernelSource = std::function<kiln_kernel(const std::string &symbol)>;

/// The functions that these shared libraries define themselves. The first to have one gives it.
KernelSource openKernelLibraries(std::span<const std::string> paths);

/// As `kiln_register_kernel`.
void registerKernel(const std::string &symbol, kiln_kernel kernel);

/// The symbols that an artifact needs, each once.
std::vector<std::string> externalSymbols(const manifest::ManifestT &manifest);

/// Settles each of `symbols`, from `supplied` or else from those that are registered. Throws if
/// one is missing.
KernelSource resolveKernels(std::span<const std::string> symbols, const KernelSource &supplied);

/// Follows the manifest's `sites`, and is null for one that is not external, or whose kernel is
/// neither supplied nor registered.
std::vector<kiln_kernel> kernelsBySite(const manifest::ManifestT &manifest,
                                       const KernelSource &supplied);

} // namespace kiln::runtime
