// What one caller needs to run a model.
#pragma once

#include "lib/Runtime/Execution/Executor.h"
#include "lib/Runtime/Execution/Inputs.h"
#include "lib/Runtime/Execution/StateStore.h"

namespace kiln::runtime {

/// Used by one thread at a time, except where a function says otherwise.
class Context final : private OutputSink {
public:
  Context(Model model, int threads);
  ~Context();

  /// The outputs are valid until the next run, and may be its inputs.
  std::span<const kiln_tensor> run(size_t method, std::span<const kiln_tensor> inputs);

  void resetState();
  void seed(uint64_t seed) { states.seed(seed); }

  void setOutputAllocator(kiln_output_allocator function, void *user) {
    allocator = function;
    allocatorUser = user;
  }

  /// Has a model for a GPU run on one of the caller's streams, or with null, on its own.
  void setStream(cuda::Handle other) { stream = other; }

  /// What stops its calls.
  Watch &watch() { return watched; }
  /// 0 is none.
  void setMemoryLimit(size_t bytes) { budget.setLimit(bytes); }
  /// As `kiln_context_trim`. Any thread may call it.
  void trim() noexcept;
  /// As `ElasticMemory::shrink`, now or at the end of the call under way. Any thread may call it.
  void shrinkWhenIdle() noexcept;

  /// For an output allocator: the shape and dtype of the output that it is asked for.
  const kiln_tensor &output(size_t index) const { return outputs[index]; }

  /// Turning it on clears the profile.
  void setProfiling(bool enabled);
  /// Follows the manifest's `sites`.
  std::span<const SiteProfile> profile() const { return sites; }

  const manifest::ManifestT &manifest() const { return model.manifest(); }
  int threads() const { return executor.threads(); }

private:
  struct OutputMemory {
    ElasticMemory pageable;
    cuda::PinnedBuffer pinned;
  };
  struct OutputStorage {
    std::vector<int64_t> shape;
    /// The two change places when the last result comes back as an input.
    OutputMemory memory, spare;
    /// The result of the latest run, if that succeeded and put one in `memory`.
    Bytes live;
  };

  void execute(size_t method);
  /// Whether the running method can change anything but its outputs.
  bool hasEffects() const;
  void forgetOutputs() noexcept;
  /// How much of the start of an output's memory the caller may still use.
  size_t bytesInUse(Bytes memory, const OutputStorage &output) const;
  void shrinkIfDue() noexcept;
  void *allocateOutput(size_t index, const int64_t *shape) override;
  void *ownMemoryFor(size_t output, size_t bytes);
  void *memoryFor(size_t output, size_t bytes);

  Model model;
  StateStore states{model};
  Executor executor;
  Watch watched{model.alarm()};
  Budget budget;
  SharedWorkspace *lastWorkspace = nullptr;
  std::atomic<bool> isDueToShrink = false;
  /// A model for a GPU has one, except after a `trim`.
  std::optional<cuda::Session> gpu;
  cuda::Handle stream = nullptr;
  CheckedInputs checked;
  const manifest::MethodT *running = nullptr;
  std::vector<OutputStorage> storage;
  std::vector<kiln_tensor> outputs;
  kiln_output_allocator allocator = nullptr;
  void *allocatorUser = nullptr;
  bool profiling = false;
  std::vector<SiteProfile> sites;
};

} // namespace kiln::runtime
