// A batch as a CUDA graph.
#pragma once

#include "lib/Runtime/Cuda/Batch.h"

namespace kiln::runtime::cuda {

/// It is built node by node: a capture would not name the nodes, and another thread's wait for the
/// device would spoil it. The device must be current in every call but the destructor.
class Graph {
public:
  Graph(const Device &device, Batch batch);

  Handle executable() const { return instance.get(); }

  // These take a batch of the same outline.
  size_t countChanges(const Batch &next) const;
  /// Changes the nodes that differ. If the driver refuses one, the graph is of no further use.
  [[nodiscard]] bool update(const Batch &next);

  /// Has the next update set every copy again, since an address may now be another allocation's.
  void distrustCopies() { trustsCopies = false; }

private:
  void append(const Batch::Command &command);
  bool differs(const Batch &next, size_t index) const;

  const Device &device;
  Batch contents;
  /// An update names a node of the graph that was instantiated.
  Device::Owned definition, instance;
  std::vector<Handle> nodes;
  std::vector<void *> parameters;
  bool trustsCopies = true;
};

} // namespace kiln::runtime::cuda
