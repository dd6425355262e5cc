// The runtime's side of the contract with generated code.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Base/ThreadPool.h"
#include "lib/Runtime/Execution/Watch.h"
#include "lib/Runtime/Execution/Workspace.h"
#include "lib/Runtime/Manifest_generated.h"

namespace kiln::runtime {

/// Provides the memory of an entry point's outputs.
class OutputSink {
public:
  /// Never returns null: throws instead.
  virtual void *allocateOutput(size_t index, const int64_t *shape) = 0;

protected:
  ~OutputSink() = default;
};

class StateStore;
namespace cuda {
class Session;
} // namespace cuda

struct SiteProfile {
  int64_t launches = 0;
  int64_t nanoseconds = 0;
  double flops = 0, bytes = 0;
};

struct Invocation {
  const manifest::ManifestT &manifest;
  abi::Entry entry;
  void *const *inputs;
  const void *const *weights;
  const int64_t *sizes;
  size_t outputCount;
  OutputSink &outputs;
  Workspace &workspace;
  Budget &budget;
  Watch &watch;
  /// Follows the manifest's `sites`. Empty where nothing is timed.
  std::span<SiteProfile> profile;
  /// Null for a program that prepares a weight.
  StateStore *states;
  /// Null unless the code is for a GPU.
  cuda::Session *gpu;
  /// Follows the manifest's `sites`.
  const kiln_kernel *externalKernels;
  /// Whether to ask the watch's interruption at the last moment when the call can be undone.
  bool asksBeforeCommit;
};

/// Throws the message of a fault that a kernel has set.
[[noreturn]] void reportFault(const abi::Fault &fault, const manifest::SiteT &site);

/// Runs entry points, one at a time.
class Executor {
public:
  explicit Executor(int threads) : pool(threads) {}

  void run(const Invocation &invocation);
  int threads() const { return pool.size(); }

private:
  friend struct abi::Call;

  ThreadPool pool;
  std::vector<bool> produced;
  /// The arguments of an external kernel.
  std::vector<kiln_tensor> tensors;
  /// By site, how long an external kernel took last time.
  std::vector<Clock::duration> externalDurations;
};

} // namespace kiln::runtime
