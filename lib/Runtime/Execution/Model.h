// An artifact whose code is loaded.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Cuda/Program.h"
#include "lib/Runtime/Execution/SharedObject.h"

namespace kiln::runtime {

/// Immutable, and so shared by threads. Copies share their code and weights.
class Model {
public:
  /// Throws unless this machine can run the code. Code for a GPU goes to `device`, or to the first.
  explicit Model(Artifact artifact, std::optional<int> device = std::nullopt);

  const Artifact &artifact() const { return contents; }
  const manifest::ManifestT &manifest() const { return *contents.manifest; }
  abi::Entry entry(size_t method) const { return entries[method]; }
  const void *const *weights() const { return weightAddresses.data(); }
  /// Null unless the code is for a GPU. Then `weights` are in the GPU's memory.
  const cuda::Program *gpu() const { return program.get(); }
  std::optional<int> device() const {
    return program ? std::optional(program->device.ordinal) : std::nullopt;
  }

private:
  Artifact contents;
  std::shared_ptr<const SharedObject> code;
  std::shared_ptr<const cuda::Program> program;
  std::vector<abi::Entry> entries;
  std::vector<const void *> weightAddresses;
};

} // namespace kiln::runtime
