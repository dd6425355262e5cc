// A model's kernels and weights on the GPU.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Cuda/Device.h"

namespace kiln::runtime::cuda {

/// Immutable, and so shared by contexts.
class Program {
public:
  /// Throws unless the GPU can run the kernels and hold the weights.
  Program(const Artifact &artifact, int ordinal);

  struct Kernel {
    Handle function;
    unsigned parameters, threads, sharedBytes;
    bool overlaps, counts;
  };

  const Device device;
  /// These follow the manifest's lists.
  std::vector<Kernel> kernels;
  std::vector<const void *> weightAddresses;

private:
  Handle loadModule(const manifest::GpuT &gpu) const;
  void loadKernels(const manifest::GpuT &gpu);
  void upload(std::span<const SharedBytes> weights);

  Device::Owned module;
  std::vector<Buffer> weights;
};

} // namespace kiln::runtime::cuda
