// One context's memory and work on the GPU.
#pragma once

#include "lib/Runtime/Cuda/Queue.h"
#include "lib/Runtime/Execution/Executor.h"

namespace kiln::runtime::cuda {

/// Kernels see only memory of the session's own. Inputs and outputs, be they the host's or the
/// device's, are copied to and from it, so that addresses are aligned and the same in every call.
class Session {
public:
  /// Both must outlive this.
  Session(const Program &program, const manifest::ManifestT &manifest);

  /// Returns once the GPU has finished. `inputs` are the memory of the invocation's.
  void run(Executor &executor, Invocation invocation, const manifest::MethodT &method,
           std::span<const Bytes> inputs);

  // While `run` lasts, these serve the `abi::HostTable`. Their pointers are the device's.
  void *reserve(Buffer &buffer, size_t bytes);
  void *arena(size_t bytes) { return reserve(arenaMemory, bytes); }
  void *slot(size_t index, size_t bytes) { return reserve(bufferAt(slots, index), bytes); }
  /// Memory that is copied to `destination` when the call succeeds.
  void *output(size_t index, const int64_t *shape, void *destination);
  void launch(size_t kernel, const void *arguments, int64_t blocks, size_t scratchBytes,
              size_t site);
  void copy(void *to, const void *from, size_t bytes);
  void read(void *to, const void *from, size_t bytes);
  /// Waits for the kernels launched so far, and throws for the first that met bad data.
  void settle();

private:
  struct Transfer {
    Address to, from;
    size_t bytes;
  };

  static Buffer &bufferAt(std::vector<Buffer> &buffers, size_t index);
  Address faultOf(size_t site);

  const Program &program;
  const manifest::ManifestT &manifest;
  Buffer arenaMemory, scratch, faultMemory;
  std::vector<Buffer> slots, inputMemory, outputMemory;
  std::optional<Queue> queue;

  const manifest::MethodT *running = nullptr;
  std::span<SiteProfile> profile;
  std::vector<void *> inputAddresses;
  std::vector<Transfer> results;
  std::vector<uint64_t> words;
  /// A fault for each site, and the sites that may have set theirs, in the order of launch.
  std::vector<abi::Fault> faults;
  std::vector<size_t> unchecked;
  bool faultsAreClear = false;
};

} // namespace kiln::runtime::cuda
