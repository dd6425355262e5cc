// The one stream on which a context's work runs.
#pragma once

#include "lib/Runtime/Cuda/Program.h"

#include <list>

namespace kiln::runtime::cuda {

/// Launches and copies on the device are collected into a batch until something must follow them.
/// A batch that comes a second time becomes a CUDA graph, which is launched in its place from then
/// on. Batches are compared whole, so a graph is never replayed for other sizes or addresses.
///
/// The device must be current in every call but the destructor.
class Queue {
public:
  explicit Queue(const Program &program);

  /// `arguments` has a word for each of the kernel's parameters.
  void launch(size_t kernel, unsigned blocks, std::span<const uint64_t> arguments);
  void copyOnDevice(Address to, Address from, size_t bytes);
  /// Either side may be the host's or the device's, and must stay as it is until `finish`.
  void transfer(Address to, Address from, size_t bytes);
  void clear(Address memory, size_t bytes);
  /// Waits for all of the above.
  void finish();
  /// After a failure: drops what has not begun, and waits for the rest.
  void abandon() noexcept;

  /// Grows `buffer` to `bytes` if it is smaller, losing the contents. Queued work keeps the old.
  Address reserve(Buffer &buffer, size_t bytes);

  /// Runs the batch alone, and gives the time that the GPU took.
  int64_t finishInNanoseconds();

private:
  /// For each command, a kernel's number, its blocks and its arguments; or `kCopy` and a copy's.
  using Batch = std::vector<uint64_t>;
  struct Seen {
    Batch batch;
    Device::Owned graph;
  };

  void submit();
  void issue(const Batch &batch, Handle target);
  /// Null if another thread got in the way.
  Device::Owned capture(const Batch &batch);
  /// Once no work is queued.
  void freeOutgrown() noexcept;

  const Program &program;
  const Device &device;
  const Driver &driver;
  Device::Owned stream;
  Batch batch;
  size_t commands = 0;
  /// The latest first.
  std::list<Seen> seen;
  std::vector<Buffer> outgrown;
  std::vector<void *> parameters;
};

} // namespace kiln::runtime::cuda
