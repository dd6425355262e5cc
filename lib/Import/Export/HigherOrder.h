// The operators that take graphs: control flow, and regions with another mode.
#pragma once

#include "lib/Import/Export/Program.h"

namespace kiln::pt2 {

struct HigherOrder {
  enum class Kind : uint8_t {
    /// One graph, called once.
    Call,
    Autocast,
    Cond,
    /// The graphs are the condition and the body.
    While,
    /// The body takes what is carried, a row of each of `sliced`, and the operands. It gives what
    /// is carried on, and rows to be stacked. A `map` carries nothing.
    Scan,
  };

  /// Nothing for any other node.
  static std::optional<HigherOrder> of(const Node &node);

  Kind kind;
  std::vector<const Graph *> graphs;
  Argument condition;
  std::vector<Argument> carried, sliced, operands;
  /// The node's, with lists undone.
  std::vector<Argument> outputs;
};

/// Also visits the nodes of the graphs that nodes take.
void forEachNode(const Graph &graph, llvm::function_ref<void(const Node &, const Graph &)> visit);

/// The arguments, with each list replaced by its items.
std::vector<Argument> flatten(llvm::ArrayRef<Argument> arguments);
std::vector<Argument> operandsOf(const Node &node);

} // namespace kiln::pt2
