// Makes weights from parameters, for the compiler and for weight binding alike.
#pragma once

#include "lib/Runtime/Base/TensorView.h"
#include "lib/Runtime/Execution/Executor.h"
#include "lib/Runtime/Execution/ExternalKernels.h"
#include "lib/Runtime/Execution/SharedObject.h"

namespace kiln::runtime {

class Preparer {
public:
  /// `code` is the manifest's `prepare_code`. It is loaded when it is first needed.
  Preparer(const manifest::ManifestT &manifest, Bytes code, int threads,
           const KernelSource &supplied)
      : manifest(manifest), image(code), supplied(supplied), executor(threads) {}

  /// Runs the weight's program. `parameters` follows the manifest's; only the sources are read.
  Mapping prepare(const manifest::WeightT &weight, std::span<const void *const> parameters);

private:
  const manifest::ManifestT &manifest;
  Bytes image;
  KernelSource supplied;
  std::optional<SharedObject> code;
  std::vector<kiln_kernel> kernels;
  Executor executor;
  Workspace workspace;
  /// Neither is given a limit.
  Budget budget;
  Watch watch;
};

} // namespace kiln::runtime
