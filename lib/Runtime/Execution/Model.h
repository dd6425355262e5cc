// An artifact whose code is loaded.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Cuda/Program.h"
#include "lib/Runtime/Execution/ExternalKernels.h"
#include "lib/Runtime/Execution/SharedObject.h"

namespace kiln::runtime {

/// Immutable, and so shared by threads. Copies share their code and weights.
class Model {
public:
  /// Throws unless this machine can run the code. Code for a GPU goes to `device`, or to the first.
  explicit Model(Artifact artifact, std::optional<int> device = std::nullopt,
                 const KernelSource &supplied = nullptr);

  const Artifact &artifact() const { return contents; }
  const manifest::ManifestT &manifest() const { return *contents.manifest; }
  abi::Entry entry(size_t method) const { return entries[method]; }
  abi::Alarm *alarm() const { return code->alarm(); }
  const void *const *weights() const { return weightAddresses.data(); }
  /// Follows the manifest's `sites`, and is null for those that are not external.
  const kiln_kernel *externalKernels() const { return kernelsBySite.data(); }
  /// Gives the same kernels to a model that is bound from this one.
  const KernelSource &kernelSource() const { return resolved; }
  /// Null unless the code is for a GPU. Then `weights` are in the GPU's memory.
  const cuda::Program *gpu() const { return program.get(); }
  std::optional<int> device() const {
    return program ? std::optional(program->device.ordinal) : std::nullopt;
  }

private:
  Artifact contents;
  std::shared_ptr<const SharedObject> code;
  std::shared_ptr<const cuda::Program> program;
  KernelSource resolved;
  std::vector<kiln_kernel> kernelsBySite;
  std::vector<abi::Entry> entries;
  std::vector<const void *> weightAddresses;
};

} // namespace kiln::runtime
