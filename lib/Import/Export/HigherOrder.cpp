#include "lib/Import/Export/HigherOrder.h"

#include "lib/Import/Error.h"

#include "llvm/ADT/StringSwitch.h"

namespace kiln::pt2 {

std::vector<Argument> flatten(llvm::ArrayRef<Argument> arguments) {
  std::vector<Argument> flat;
  for (const Argument &argument : arguments)
    if (argument.kind == Argument::Kind::List)
      llvm::append_range(flat, flatten(argument.items));
    else
      flat.push_back(argument);
  return flat;
}

std::vector<Argument> operandsOf(const Node &node) {
  return flatten(llvm::to_vector<4>(llvm::make_second_range(node.inputs)));
}

void forEachNode(const Graph &graph, llvm::function_ref<void(const Node &, const Graph &)> visit) {
  for (const Node &node : graph.nodes) {
    visit(node, graph);
    for (const auto &[name, argument] : node.inputs)
      if (argument.graph)
        forEachNode(*argument.graph, visit);
  }
}

std::optional<HigherOrder> HigherOrder::of(const Node &node) {
  llvm::StringRef name = node.callee;
  if (!name.consume_front("higher_order::"))
    return std::nullopt;
  // A letter for each argument: a graph, the condition, what is carried or sliced, or one that has
  // no effect. The operands follow.
  using Form = std::pair<Kind, llvm::StringRef>;
  auto [kind, roles] = llvm::StringSwitch<Form>(name)
                           .Case("cond", {Kind::Cond, "?gg"})
                           .Case("while_loop", {Kind::While, "ggc"})
                           .Case("scan", {Kind::Scan, "gcs"})
                           .Case("map_impl", {Kind::Scan, "gs"})
                           .Case("wrap_with_set_grad_enabled", {Kind::Call, "-g"})
                           .Case("wrap_with_autocast", {Kind::Autocast, "----g"})
                           .Case("invoke_subgraph", {Kind::Call, "g-"})
                           .Default({});
  auto hasName = [](const auto &input) { return !input.first.empty(); };
  if (roles.empty() || node.inputs.size() < roles.size() || llvm::any_of(node.inputs, hasName))
    return std::nullopt;

  HigherOrder call{.kind = kind, .outputs = flatten(node.outputs)};
  for (auto [position, argument] : llvm::enumerate(llvm::make_second_range(node.inputs))) {
    char role = position < roles.size() ? roles[position] : 'o';
    if ((role == 'g') != (argument.kind == Argument::Kind::Graph))
      return std::nullopt;
    if (role == 'g')
      call.graphs.push_back(argument.graph.get());
    else if (role == '?')
      call.condition = argument;
    else if (role != '-')
      llvm::append_range(role == 'c'   ? call.carried
                         : role == 's' ? call.sliced
                                       : call.operands,
                         flatten(argument));
  }
  // A call that gives nothing is recorded as giving None.
  if (call.graphs.back()->outputs.empty())
    call.outputs.clear();
  bool fits =
      call.graphs.back()->outputs.size() == call.outputs.size() &&
      call.carried.size() <= call.outputs.size() && (kind != Kind::Scan || !call.sliced.empty()) &&
      (kind != Kind::Cond || call.graphs.front()->outputs.size() == call.outputs.size()) &&
      (kind != Kind::While ||
       (call.graphs.front()->outputs.size() == 1 && call.carried.size() == call.outputs.size()));
  for (const Graph *graph : call.graphs)
    fits &= graph->inputs.size() == call.carried.size() + call.sliced.size() + call.operands.size();
  if (!fits)
    throwDamaged("a " + name + " does not fit its graphs");
  return call;
}

} // namespace kiln::pt2
