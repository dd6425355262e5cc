// The one stream on which a context's work runs.
#pragma once

#include "lib/Runtime/Cuda/GraphCache.h"

namespace kiln::runtime::cuda {

/// Launches and copies on the device are collected into a batch until something must follow them.
/// The batch then runs as a CUDA graph, if one like it has come before.
///
/// The device must be current in every call but the destructor and `setStream`.
class Queue {
public:
  explicit Queue(const Program &program);

  /// While nothing is queued. Null stands for the queue's own stream.
  void setStream(Handle other) { stream = other ? other : ownStream.get(); }
  /// Throws if the stream is the caller's, and is recording a graph in place of running its work.
  void requireNoCapture() const;

  /// `arguments` has a word for each of the kernel's parameters.
  void launch(size_t kernel, unsigned blocks, std::span<const uint64_t> arguments);
  /// A graph may keep both addresses, so their memory must be freed through `retire`.
  void copyOnDevice(Address to, Address from, size_t bytes);
  /// Either side may be any memory, and must stay as it is until `finish`.
  void transfer(Address to, Address from, size_t bytes);
  /// Waits for all of the above.
  void finish();
  /// After a failure: drops what has not begun, and waits for the rest.
  void abandon() noexcept;

  /// Grows `buffer` to `bytes` if it is smaller, losing the contents. Queued work keeps the old.
  Address reserve(Buffer &buffer, size_t bytes);
  /// Frees `buffer` once no work is queued.
  void retire(Buffer buffer) { retired.push_back(std::move(buffer)); }

  /// Runs the batch alone, and gives the time that the GPU took.
  int64_t finishInNanoseconds();

private:
  void submitIfFull();
  void submit();
  void issue(const Batch::Command &command);
  void freeRetired() noexcept;

  const Program &program;
  const Device &device;
  const Driver &driver;
  Device::Owned ownStream;
  Handle stream = ownStream.get();
  Batch batch;
  size_t fullBatches = 0;
  GraphCache graphs{device};
  std::vector<Buffer> retired;
  std::vector<void *> parameters;
};

} // namespace kiln::runtime::cuda
