// One context's memory and work on the GPU.
#pragma once

#include "lib/Runtime/Cuda/Staging.h"
#include "lib/Runtime/Execution/Executor.h"

namespace kiln::runtime::cuda {

/// Kernels use the caller's device memory in place, if it is aligned. Other inputs and outputs are
/// copied to and from memory of the session's own, as are inputs that the model writes to.
class Session {
public:
  /// Both must outlive this.
  Session(const Program &program, const manifest::ManifestT &manifest);

  /// Null stands for the session's own.
  void setStream(Handle stream) { queue.setStream(stream); }

  /// Returns once the GPU has finished. `inputs` are the memory of the invocation's.
  void run(Executor &executor, Invocation invocation, const manifest::MethodT &method,
           std::span<const Bytes> inputs);

  // While `run` lasts, these serve the `abi::HostTable`. Their pointers are the device's.
  void *reserve(Buffer &buffer, size_t bytes);
  /// `bytes` must stay as they are until the call ends.
  void *upload(Buffer &buffer, Bytes bytes);
  void *arena(size_t bytes) { return reserve(arenaMemory, bytes); }
  void *slot(size_t index, size_t bytes) { return reserve(bufferAt(slots, index), bytes); }
  /// Grows the slot at `memory` by doubling, and keeps its first `used` bytes.
  void *extendSlot(void *memory, size_t used, size_t bytes);
  /// Memory whose contents are in `destination` when the call succeeds.
  void *output(size_t index, const int64_t *shape, void *destination);
  void launch(size_t kernel, const void *arguments, int64_t blocks, size_t scratchBytes,
              size_t site);
  void copy(void *to, const void *from, size_t bytes);
  void read(void *to, const void *from, size_t bytes);
  /// Waits for the kernels launched so far, and throws for the first that met bad data.
  void settle();

private:
  struct Copy {
    void *to;
    const void *from;
    size_t bytes;
  };

  Session(const Program &program, const manifest::ManifestT &manifest, const Device::Scope &);

  static Buffer &bufferAt(std::vector<Buffer> &buffers, size_t index);
  void clearCounters();
  void *placeInput(size_t index, Bytes input);
  /// Whether kernels can use the caller's `tensor` where it is. If so, it joins `borrowed`.
  bool borrow(Bytes tensor, Memory memory);
  bool isBorrowed(const void *pointer) const;
  void deliverResults(const Invocation &invocation);
  std::span<abi::Fault> faults() const;
  Address faultOf(size_t site);

  const Program &program;
  const manifest::ManifestT &manifest;
  Buffer arenaMemory, scratch, counters;
  std::vector<Buffer> slots, inputMemory, outputMemory;
  /// A fault for each site. Kernels touch theirs only to set it, so it stays on the host, and a
  /// call that succeeds copies none.
  PinnedBuffer faultMemory;
  Address faultsOnDevice = 0;
  Queue queue;
  Staging stagedInputs{program.device, queue}, stagedOutputs{program.device, queue};

  const manifest::MethodT *running = nullptr;
  std::span<SiteProfile> profile;
  std::vector<void *> inputAddresses;
  std::vector<Bytes> borrowed;
  /// What the driver copies to the caller at the end, and what the CPU then copies out of staging.
  std::vector<Copy> outputCopies, writtenInputCopies, stagedCopies;
  std::vector<uint64_t> words;
  /// The sites that may have set their faults, in the order of launch.
  std::vector<size_t> unchecked;
  bool faultsAreClear = false;
  /// The simulator stops in the middle of a kernel, which may leave its counters at any value.
  bool wasStopped = false;
};

} // namespace kiln::runtime::cuda
