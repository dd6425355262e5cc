#include "lib/Import/TorchScript/Submodules.h"

namespace jit = torch::jit;
namespace prim = c10::prim;

namespace kiln {
namespace {

/// Inlines the calls of submodules, as far as that shows further ones, and copies their results.
class Exposer {
public:
  explicit Exposer(jit::Graph &graph) : graph(graph) {}

  std::vector<std::string> run() {
    visit(graph.param_node(), graph.return_node(), "");
    std::vector<jit::Value *> results;
    std::vector<std::string> paths;
    for (jit::Node *node : graph.nodes())
      if (copies.contains(node)) {
        results.push_back(node->output());
        paths.push_back(copies[node]);
      }
    graph.eraseOutput(0);
    graph.registerOutput(graph.appendNode(graph.createTuple(results))->output());
    graph.setInsertPoint(graph.return_node());
    return paths;
  }

private:
  /// Empty for the root, and nothing for what is not simply an attribute.
  std::optional<std::string> pathOf(jit::Value *module) const {
    if (module == graph.inputs().front())
      return "";
    jit::Node *node = module->node();
    auto owner = node->kind() == prim::GetAttr ? pathOf(node->input()) : std::nullopt;
    if (!owner)
      return std::nullopt;
    return *owner + (owner->empty() ? "" : ".") + node->s(c10::attr::name);
  }

  /// Visits the nodes between two others, which come from the module at `path`.
  void visit(jit::Node *before, jit::Node *end, const std::string &path) {
    std::vector<jit::Node *> calls;
    for (jit::Node *node = before->next(); node != end; node = node->next()) {
      node->s_(modulePathAttribute(), path);
      if (node->kind() == prim::CallMethod && node->input(0)->type()->is_module())
        calls.push_back(node);
    }
    for (jit::Node *call : calls)
      visitCall(call);
  }

  void visitCall(jit::Node *call) {
    std::optional<std::string> path = pathOf(call->input(0));
    auto type = call->input(0)->type()->expect<c10::ClassType>();
    jit::Function *method = type->findMethod(call->s(c10::attr::name));
    if (!path || !method || !method->isGraphFunction())
      return;
    jit::Node *before = call->prev();
    jit::Node *after = call->next();
    jit::GraphFunction &callee = jit::toGraphFunction(*method);
    bool hasCalls = llvm::any_of(callee.graph()->nodes(),
                                 [](jit::Node *node) { return node->kind() == prim::CallMethod; });
    if (!path->empty())
      copy(call->output(), *path, after);
    if (!hasCalls)
      return;
    graph.setInsertPoint(call);
    call->output()->replaceAllUsesWith(
        jit::insertGraph(graph, *callee.graph(), call->inputs()).front());
    graph.setInsertPoint(after);
    call->destroy();
    visit(before, after, *path);
  }

  void copy(jit::Value *value, const std::string &path, jit::Node *place) {
    if (value->type()->cast<c10::TupleType>()) {
      for (jit::Value *item : graph.createTupleUnpack(value)->insertBefore(place)->outputs())
        copy(item, path, place);
    } else if (value->type()->cast<c10::TensorType>()) {
      graph.setInsertPoint(place);
      copies[graph.insert(c10::aten::clone, {value})->node()] = path;
    }
  }

  jit::Graph &graph;
  std::map<jit::Node *, std::string> copies;
};

} // namespace

c10::Symbol modulePathAttribute() {
  static const c10::Symbol attribute = c10::Symbol::attr("kiln_module_path");
  return attribute;
}

std::vector<std::string> returnResultsOfSubmodules(jit::Function &method) {
  jit::Graph &graph = *jit::toGraphFunction(method).graph();
  std::vector<std::string> paths = Exposer(graph).run();
  method.setSchema(
      method.getSchema().cloneWithReturns({c10::Argument("", graph.outputs()[0]->type())}));
  return paths;
}

} // namespace kiln
