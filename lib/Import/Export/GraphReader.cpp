#include "lib/Import/Export/GraphReader.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/Expression.h"
#include "lib/Import/SourceFiles.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using llvm::StringRef;

namespace kiln::pt2 {
namespace {

using Kind = Argument::Kind;
using JsonKind = llvm::json::Value::Kind;

/// The file's numbers, in the order of `DType`.
constexpr std::array<int64_t, 10> kDTypes = {12, 1, 2, 3, 4, 5, 6, 13, 7, 8};
constexpr std::array<int64_t, 3> kComplexDTypes = {9, 10, 11};
constexpr int64_t kStrided = 7;

/// TorchScript's number for a dtype is one less, up to `bool`.
int64_t scalarType(int64_t number) {
  constexpr int64_t kBool = 12, kBFloat16 = 13, kScriptBFloat16 = 15, kScriptUInt16 = 27;
  if (number == kBFloat16)
    return kScriptBFloat16;
  return number >= 1 && number <= kBool ? number - 1 : kScriptUInt16;
}

int64_t memoryFormat(int64_t number) {
  constexpr std::array<int64_t, 4> kFormats = {0, 2, 3, 1};
  if (number < 1 || number > std::ssize(kFormats))
    throwDamaged("there is no memory format " + llvm::Twine(number));
  return kFormats[number - 1];
}

Argument readArgument(StringRef tag, Json value) {
  if (tag == "as_none")
    return {};
  if (tag == "as_tensor")
    return {Kind::Tensor, value["name"].string().str()};
  if (tag == "as_bool")
    return {.kind = Kind::Bool, .integer = value.boolean()};
  if (tag == "as_int")
    return Argument::ofInt(value.integer());
  if (tag == "as_float")
    return {.kind = Kind::Float, .real = value.real()};
  if (tag == "as_complex")
    return {.kind = Kind::Complex,
            .items = {readArgument("as_float", value["real"]),
                      readArgument("as_float", value["imag"])}};
  if (tag == "as_string")
    return {Kind::String, value.string().str()};
  if (tag == "as_scalar_type")
    return Argument::ofInt(scalarType(value.integer()));
  if (tag == "as_layout")
    return Argument::ofInt(value.integer() != kStrided);
  if (tag == "as_memory_format")
    return Argument::ofInt(memoryFormat(value.integer()));
  if (tag == "as_device")
    return {Kind::Device};
  if (tag == "as_graph")
    return {.kind = Kind::Graph, .graph = std::make_shared<Graph>(readGraph(value["graph"]))};
  if (tag == "as_optional_tensor") {
    // The first releases give the name alone.
    auto [inner, tensor] = value.choice();
    return tensor.is(JsonKind::String) && inner == "as_tensor"
               ? Argument{Kind::Tensor, tensor.string().str()}
               : readArgument(inner, tensor);
  }
  for (auto [symbolic, kind] : {std::pair{"as_sym_int", Kind::SymInt},
                                {"as_sym_bool", Kind::SymBool},
                                {"as_sym_float", Kind::SymFloat}})
    if (tag == symbolic) {
      auto [inner, number] = value.choice();
      return inner == "as_name" ? Argument{kind, number.string().str()}
                                : readArgument(inner, number);
    }
  if (!tag.ends_with("s") || !value.is(JsonKind::Array))
    return {Kind::Unsupported, tag.substr(StringRef("as_").size()).str()};

  std::string itemTag = tag == "as_nested_tensors" ? "as_tensors"
                        : tag.ends_with("_lists")  ? tag.rsplit('_').first.str() + "s"
                                                   : tag.drop_back().str();
  Argument list{Kind::List};
  for (Json item : value.items())
    list.items.push_back(readArgument(itemTag, item));
  return list;
}

/// `aten::add.Tensor` for `torch.ops.aten.add.Tensor`, and `aten::add` for `_operator.add`.
std::string calleeOf(StringRef target, llvm::ArrayRef<Argument> outputs) {
  if (std::optional<StringRef> callee = operatorFor(target)) {
    bool isBitwise = !outputs.empty() && outputs.front().kind == Kind::SymInt;
    return isBitwise && callee->consume_back(".bool") ? callee->str() + ".int" : callee->str();
  }
  target.consume_front("torch.ops.");
  target.consume_back(".default");
  auto [space, name] = target.split('.');
  return (space + "::" + name).str();
}

/// The trace has a `File "model.py", line 7, in forward` for each frame, innermost last.
void readLine(StringRef trace, Node &node) {
  for (StringRef frame : llvm::split(trace, '\n')) {
    frame = frame.ltrim();
    if (!frame.consume_front("File \""))
      continue;
    auto [file, rest] = frame.rsplit("\", line ");
    bool isUsers = !isInTorch(file) && !isInKiln(file) && !file.starts_with("<eval_with_key>");
    if (unsigned line = 0; !rest.consumeInteger(10, line) && (isUsers || node.file.empty()))
      std::tie(node.file, node.line) = std::pair(file.str(), line);
  }
}

/// The stack has a `KEY,PATH,CLASS` for each module, innermost last.
std::string modulePathIn(StringRef stack) {
  StringRef path = stack.substr(stack.rfind(';') + 1).split(',').second;
  return path.contains(',') ? path.rsplit(',').first.str() : "";
}

Node readNode(Json json) {
  Node node;
  for (Json output : json["outputs"].items())
    node.outputs.push_back(pt2::readArgument(output));
  StringRef target = json["target"].string();
  std::vector<Json> inputs = json["inputs"].items();
  // This wraps an operator, and passes a token along to keep it in its place. Kiln does that
  // anyway.
  if (target == "torch.ops.higher_order.with_effects" && inputs.size() >= 2 &&
      !node.outputs.empty()) {
    target = inputs[1]["arg"]["as_operator"].string();
    inputs.erase(inputs.begin(), inputs.begin() + 2);
    node.outputs.erase(node.outputs.begin());
    if (node.outputs.size() == 1 && node.outputs.front().kind == Kind::None)
      node.outputs.clear();
  }
  node.callee = calleeOf(target, node.outputs);
  bool isPython = operatorFor(target).has_value();
  for (Json input : inputs)
    node.inputs.emplace_back(isPython ? "" : input["name"].string(),
                             pt2::readArgument(input["arg"]));
  if (std::optional<Json> trace = json["metadata"].find("stack_trace"))
    readLine(trace->string(), node);
  if (std::optional<Json> stack = json["metadata"].find("nn_module_stack"))
    node.modulePath = modulePathIn(stack->string());
  return node;
}

std::string readExpression(Json size) {
  auto [tag, value] = size.choice();
  return tag == "as_expr" ? value["expr_str"].string().str() : std::to_string(value.integer());
}

std::optional<std::vector<int64_t>> readOrder(Json meta) {
  std::vector<Json> sizes = meta["sizes"].items(), strides = meta["strides"].items(sizes.size());
  auto order = llvm::to_vector(llvm::seq(std::ssize(sizes)));
  std::ranges::sort(order, std::greater(),
                    [&](int64_t dim) { return std::pair(readExampleSize(strides[dim]), -dim); });
  int64_t filled = 1;
  for (int64_t dim : llvm::reverse(order)) {
    std::optional<int64_t> size = readExampleSize(sizes[dim]);
    if (!size || (size != 1 && readExampleSize(strides[dim]) != filled) ||
        llvm::MulOverflow(filled, std::max<int64_t>(*size, 1), filled))
      return std::nullopt;
  }
  if (readExampleSize(meta["storage_offset"]) != 0)
    return std::nullopt;
  return std::vector(order.begin(), order.end());
}

} // namespace

Argument readArgument(Json argument) {
  auto [tag, value] = argument.choice();
  return readArgument(tag, value);
}

std::optional<int64_t> readExampleSize(Json size) {
  if (size.is(JsonKind::Number))
    return size.integer();
  auto [tag, value] = size.choice();
  std::optional<Json> example = tag == "as_expr" ? value.find("hint") : value;
  return example ? readExampleSize(*example) : std::nullopt;
}

TensorType readTensorType(Json meta) {
  meta = meta.find("meta").value_or(meta);
  TensorType type;
  int64_t number = meta["dtype"].integer();
  if (meta["layout"].integer() != kStrided) {
    type.description = "Sparse";
    return type;
  }
  if (const auto *known = llvm::find(kDTypes, number); known != kDTypes.end())
    type.dtype = static_cast<DType>(known - kDTypes.begin());
  else if (const auto *complex = llvm::find(kComplexDTypes, number);
           complex != kComplexDTypes.end())
    type.partDType =
        std::array{DType::F16, DType::F32, DType::F64}[complex - kComplexDTypes.begin()];
  if (!type.dtype)
    type.description = type.partDType ? "Complex" : "Float8OrWideUnsigned";
  for (Json size : meta["sizes"].items()) {
    type.sizes.push_back(readExpression(size));
    type.exampleSizes.push_back(readExampleSize(size).value_or(0));
  }
  type.order = readOrder(meta);
  return type;
}

Graph readGraph(Json json) {
  Graph graph;
  for (Json input : json["inputs"].items())
    graph.inputs.push_back(readArgument(input));
  for (Json output : json["outputs"].items())
    graph.outputs.push_back(readArgument(output));
  for (Json node : json["nodes"].items())
    graph.nodes.push_back(readNode(node));
  for (auto [name, meta] : json["tensor_values"].fields())
    graph.tensors[name] = readTensorType(meta);
  for (auto [name, size] : json["sym_int_values"].fields())
    graph.integers[name] = readExpression(size);
  return graph;
}

const TensorType &Graph::typeOf(const Argument &tensor) const {
  auto found = tensors.find(tensor.text);
  if (tensor.kind != Kind::Tensor || found == tensors.end())
    throwDamaged("'" + tensor.text + "' should be a tensor with a recorded type");
  return found->second;
}

} // namespace kiln::pt2
