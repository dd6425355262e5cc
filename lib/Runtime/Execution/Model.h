// An artifact whose code is loaded.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Cuda/Program.h"
#include "lib/Runtime/Execution/SharedObject.h"

namespace kiln::runtime {

/// Immutable, and so shared by threads. Copies share their code and weights.
class Model {
public:
  /// Throws unless this machine can run the code.
  explicit Model(Artifact artifact);

  const Artifact &artifact() const { return contents; }
  const manifest::ManifestT &manifest() const { return *contents.manifest; }
  abi::Entry entry(size_t method) const { return entries[method]; }
  const void *const *weights() const { return weightAddresses.data(); }
  /// Null unless the code is for a GPU. Then `weights` are in the GPU's memory.
  const cuda::Program *gpu() const { return program.get(); }

private:
  Artifact contents;
  std::shared_ptr<const SharedObject> code;
  std::shared_ptr<const cuda::Program> program;
  std::vector<abi::Entry> entries;
  std::vector<const void *> weightAddresses;
};

} // namespace kiln::runtime
