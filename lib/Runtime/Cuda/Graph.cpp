#include "lib/Runtime/Cuda/Graph.h"

namespace kiln::runtime::cuda {

/// With an older driver, each node waits for the end of the one before it.
static constexpr int kFirstWithProgrammaticEdges = 12030;

Graph::Graph(const Device &device, Batch batch) : device(device), contents(std::move(batch)) {
  const Driver &driver = device.driver;
  definition = device.make(driver.cuGraphCreate, driver.cuGraphDestroy, 0u);
  for (size_t i = 0; i < contents.size(); ++i)
    append(contents[i]);
  instance = device.make(driver.cuGraphInstantiateWithFlags, driver.cuGraphExecDestroy,
                         definition.get(), 0ull);
}

void Graph::append(const Batch::Command &command) {
  const Driver &driver = device.driver;
  bool overlaps = command.overlaps && device.driverVersion >= kFirstWithProgrammaticEdges &&
                  driver.cuGraphAddDependencies.attempt;
  const Handle *waitsFor = nodes.empty() || overlaps ? nullptr : &nodes.back();
  Handle node = nullptr;
  if (command.kernel) {
    KernelNode kernel = command.asKernel(parameters);
    driver.cuGraphAddKernelNode(&node, definition.get(), waitsFor, waitsFor ? 1 : 0, &kernel);
  } else {
    CopyNode copy = command.asCopy();
    driver.cuGraphAddMemcpyNode(&node, definition.get(), waitsFor, waitsFor ? 1 : 0, &copy,
                                device.context);
  }
  if (overlaps) {
    EdgeData edge{.fromPort = kProgrammaticPort, .type = kProgrammaticEdge};
    driver.cuGraphAddDependencies(definition.get(), &nodes.back(), &node, &edge, 1);
  }
  nodes.push_back(node);
}

bool Graph::differs(const Batch &next, size_t index) const {
  Batch::Command command = next[index];
  return (!command.kernel && !trustsCopies) ||
         !std::ranges::equal(command.words, contents[index].words);
}

size_t Graph::countChanges(const Batch &next) const {
  size_t count = 0;
  for (size_t i = 0; i < nodes.size(); ++i)
    count += differs(next, i);
  return count;
}

bool Graph::update(const Batch &next) {
  if (trustsCopies && next == contents)
    return true;
  const Driver &driver = device.driver;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!differs(next, i))
      continue;
    Result result;
    if (next[i].kernel) {
      KernelNode kernel = next[i].asKernel(parameters);
      result = driver.cuGraphExecKernelNodeSetParams.attempt(executable(), nodes[i], &kernel);
    } else {
      CopyNode copy = next[i].asCopy();
      result = driver.cuGraphExecMemcpyNodeSetParams.attempt(executable(), nodes[i], &copy,
                                                             device.context);
    }
    if (result != kSuccess)
      return false;
  }
  contents = next;
  trustsCopies = true;
  return true;
}

} // namespace kiln::runtime::cuda
