// The simulated driver's CUDA graphs.
#pragma once

#include "lib/Runtime/Simulator/Refusal.h"

#include <functional>
#include <vector>

namespace kiln::simulator {

/// A launch or a copy, with its parameters.
using Step = std::function<void()>;

/// The methods of these classes throw a `Refusal` where the driver fails.
class GraphDefinition {
public:
  using Handle = runtime::cuda::Handle;

  Handle addNode(Step step, bool isKernel);
  void addEdge(Handle from, Handle to, const runtime::cuda::EdgeData &data);

private:
  friend class GraphInstance;

  struct Node {
    Step step;
    bool isKernel;
    std::vector<Handle> successors;
    size_t predecessors = 0;
  };

  Handles<Node> nodes;
};

class GraphInstance {
public:
  using Handle = runtime::cuda::Handle;

  /// Refuses nodes that could run at once, since the simulator would not see them race.
  explicit GraphInstance(const std::shared_ptr<GraphDefinition> &graph);

  /// `node` is one of the definition's, which must still exist.
  void replace(Handle node, Step step, bool isKernel);
  const std::vector<Step> &steps() const { return inOrder; }

private:
  std::weak_ptr<GraphDefinition> definition;
  std::map<Handle, size_t> positions;
  std::vector<Step> inOrder;
};

} // namespace kiln::simulator
