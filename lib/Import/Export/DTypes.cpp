#include "lib/Import/Export/DTypes.h"

#include "lib/Import/Export/HigherOrder.h"

using llvm::StringRef;

namespace kiln::pt2 {
namespace {

std::optional<DType> floatDTypeOf(const Graph &graph, const Argument &value) {
  std::optional<DType> dtype =
      value.kind == Argument::Kind::Tensor ? graph.typeOf(value).dtype : std::nullopt;
  return dtype && isFloat(*dtype) ? dtype : std::nullopt;
}

/// That of the first result, unless an argument chooses it.
std::optional<DType> impliedDTypeOf(const Graph &graph, const Node &node) {
  auto choosesDType = [](const auto &input) {
    return StringRef(input.first).ends_with("dtype") && input.second.kind != Argument::Kind::None;
  };
  std::vector<Argument> outputs = flatten(node.outputs);
  if (outputs.empty() || !StringRef(node.callee).starts_with("aten::") ||
      llvm::any_of(node.inputs, choosesDType))
    return std::nullopt;
  return floatDTypeOf(graph, outputs.front());
}

} // namespace

DType defaultDTypeOf(const Graph &root) {
  std::optional<DType> found;
  forEachNode(root, [&](const Node &node, const Graph &graph) {
    auto isInexact = [&](const Argument &value) {
      return value.kind == Argument::Kind::Tensor &&
             isFloat(graph.typeOf(value).dtype.value_or(DType::F32));
    };
    if (!found && !StringRef(node.callee).starts_with("aten::float_power") &&
        llvm::none_of(operandsOf(node), isInexact))
      found = impliedDTypeOf(graph, node);
  });
  return found.value_or(DType::F32);
}

// Autocast converts all the operands of an operator to one dtype, which its result then has.
std::optional<DType> autocastDType(const Graph &graph, const Node &node, const Argument &tensor) {
  std::optional<DType> own = floatDTypeOf(graph, tensor), result = impliedDTypeOf(graph, node);
  StringRef name = StringRef(node.callee).split('.').first;
  if (!own || !result || own == result || own == DType::F64 || name.ends_with("_"))
    return std::nullopt;
  // Without autocast too, these give a half result from operands in `f32`.
  bool mixesDTypes = name.ends_with("_norm") || graph.typeOf(tensor).sizes.empty();
  return isHalf(*result) && mixesDTypes ? std::nullopt : result;
}

} // namespace kiln::pt2
