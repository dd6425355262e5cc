// Decides which batches run as graphs, and keeps those.
#pragma once

#include "lib/Runtime/Cuda/Graph.h"

#include <array>
#include <list>

namespace kiln::runtime::cuda {

/// An outline gets a graph when it comes a second time, and that graph is updated in place for
/// other sizes and addresses. Batches that keep taking turns get one each, and so need no updates.
class GraphCache {
public:
  explicit GraphCache(const Device &device) : device(device) {}

  /// An executable graph that does just what `batch` does. Null if it should be launched plainly.
  Handle graphFor(const Batch &batch);
  /// To be called when device memory has been freed.
  void distrustCopies() noexcept;

private:
  struct Entry {
    Graph graph;
    /// Of the batch that it last ran.
    uint64_t hash;
  };
  struct Family {
    Batch::Outline outline;
    std::list<Entry> entries;
  };

  Handle serve(std::list<Entry> &entries, const Batch &batch, uint64_t hash);
  bool isFrequent(uint64_t hash) const;

  const Device &device;
  /// The latest first.
  std::list<Family> families;
  /// The hashes of the latest batches, in a ring.
  std::array<uint64_t, 32> history = {};
  size_t batches = 0;
};

} // namespace kiln::runtime::cuda
