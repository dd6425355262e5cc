#include "lib/Runtime/Simulator/SimulatedGraph.h"

#include <algorithm>

namespace kiln::simulator {

using namespace runtime::cuda;

Handle GraphDefinition::addNode(Step step, bool isKernel) {
  return nodes.add(Node{.step = std::move(step), .isKernel = isKernel});
}

void GraphDefinition::addEdge(Handle from, Handle to, const EdgeData &data) {
  Node &source = *nodes[from], &target = *nodes[to];
  bool isProgrammatic = data.type == kProgrammaticEdge;
  require((isProgrammatic ? data.fromPort == kProgrammaticPort : !data.type && !data.fromPort) &&
              !data.toPort && std::ranges::count(data.reserved, 0) == std::ssize(data.reserved),
          kInvalidValue, "the kind of edge is not simulated");
  require(!isProgrammatic || (source.isKernel && target.isKernel), kInvalidValue,
          "a programmatic edge must join two kernels");
  require(from != to && !std::ranges::count(source.successors, to), kInvalidValue,
          "the edge is there already, or joins a node to itself");
  source.successors.push_back(to);
  ++target.predecessors;
}

GraphInstance::GraphInstance(const std::shared_ptr<GraphDefinition> &graph) : definition(graph) {
  std::map<Handle, size_t> waits;
  std::vector<Handle> ready;
  for (const auto &[handle, node] : graph->nodes.objects)
    if ((waits[handle] = node->predecessors) == 0)
      ready.push_back(handle);
  while (inOrder.size() < waits.size()) {
    require(ready.size() == 1, kInvalidValue, "the edges do not put the nodes in one order");
    Handle handle = ready.back();
    ready.clear();
    positions[handle] = inOrder.size();
    inOrder.push_back(graph->nodes[handle]->step);
    for (Handle successor : graph->nodes[handle]->successors)
      if (--waits[successor] == 0)
        ready.push_back(successor);
  }
}

void GraphInstance::replace(Handle node, Step step, bool isKernel) {
  std::shared_ptr<GraphDefinition> graph = definition.lock();
  require(graph && positions.contains(node), kInvalidValue,
          "the node is not of the graph that was instantiated, or that graph is destroyed");
  require(graph->nodes[node]->isKernel == isKernel, kInvalidValue, "the node is of another type");
  inOrder[positions[node]] = std::move(step);
}

} // namespace kiln::simulator
