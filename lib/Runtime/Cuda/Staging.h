// Lets the small host tensors of a call cross the bus in one copy.
#pragma once

#include "lib/Runtime/Cuda/Queue.h"

#include <optional>

namespace kiln::runtime::cuda {

/// A block of pinned memory and its twin on the device, shared out afresh in each call. A call that
/// outgrows it gets a further block, and later ones keep only that.
class Staging {
public:
  struct Place {
    std::byte *host;
    Address device;
  };

  /// Both must outlive this.
  Staging(const Device &device, Queue &queue) : device(device), queue(queue) {}

  /// Takes back all places. No queued work may use them.
  void reset();
  /// Nothing for a tensor that the driver would copy more quickly by itself.
  std::optional<Place> take(size_t bytes);

  // These queue the copy of all places.
  void upload();
  void download();

private:
  struct Block {
    PinnedBuffer host;
    Buffer device;
    size_t used = 0;
  };

  const Device &device;
  Queue &queue;
  std::vector<Block> blocks;
  size_t totalUsed = 0;
};

} // namespace kiln::runtime::cuda
