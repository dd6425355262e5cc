#include "lib/Compiler/Methods.h"

#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"
#include "passes/targets/common/Program.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace kiln {
namespace {

using manifest::Kind;

Kind kindOf(Attribute attribute) {
  auto name = dyn_cast_if_present<StringAttr>(attribute);
  return llvm::StringSwitch<Kind>(name ? name.getValue() : "")
      .Case("int", Kind::Int)
      .Case("float", Kind::Float)
      .Case("bool", Kind::Bool)
      .Case("none", Kind::None)
      .Case("tuple", Kind::Tuple)
      .Case("list", Kind::List)
      .Case("dict", Kind::Dict)
      .Case("padded_list", Kind::PaddedList)
      .Default(Kind::Tensor);
}

std::unique_ptr<manifest::TensorT> describeTensor(std::string name, Type type) {
  auto tensor = std::make_unique<manifest::TensorT>();
  tensor->name = std::move(name);
  tensor->dtype = static_cast<manifest::DType>(dtypeOf(type));
  for (const Size &size : shapeOf(type)) {
    auto &dim = tensor->shape.emplace_back(std::make_unique<manifest::DimT>());
    if (size.isConstant())
      dim->size = size.constantTerm();
    else
      dim->expression = size.str();
  }
  return tensor;
}

/// Also gives the kind of each output to `leaves`.
std::unique_ptr<manifest::NestingT> describeNesting(Attribute attribute,
                                                    std::vector<Kind> &leaves) {
  auto nesting = std::make_unique<manifest::NestingT>();
  auto node = dyn_cast<DictionaryAttr>(attribute);
  nesting->kind = kindOf(node ? node.get("kind") : attribute);
  if (!node) {
    if (nesting->kind != Kind::None)
      leaves.push_back(nesting->kind);
    return nesting;
  }
  if (auto items = node.getAs<ArrayAttr>("items"))
    for (Attribute item : items)
      nesting->items.push_back(describeNesting(item, leaves));
  if (auto keys = node.getAs<ArrayAttr>("keys"))
    for (Attribute key : keys) {
      if (auto text = dyn_cast<StringAttr>(key))
        nesting->keys.push_back(text.str());
      if (auto number = dyn_cast<IntegerAttr>(key))
        nesting->keys.push_back(std::to_string(number.getInt()));
      nesting->integer_keys = isa<IntegerAttr>(key);
    }
  return nesting;
}

Attribute nestingOf(exec::ProgramOp method, size_t outputs) {
  if (Attribute nesting = method->getAttr(signature::kNesting))
    return nesting;
  Builder builder(method);
  Attribute tensor = builder.getStringAttr("tensor");
  if (outputs == 1)
    return tensor;
  return builder.getDictionaryAttr(
      {{"kind", builder.getStringAttr("tuple")},
       {"items", builder.getArrayAttr(SmallVector<Attribute>(outputs, tensor))}});
}

void describeInputs(exec::ProgramOp method, manifest::MethodT &result) {
  for (auto [index, type] : llvm::enumerate(method.getArgumentTypes())) {
    auto path = method.getArgAttrOfType<StringAttr>(index, signature::kPath);
    auto input = describeTensor(signature::inputName(method, index), type);
    input->path = path ? path.str() : input->name;
    input->kind = kindOf(method.getArgAttr(index, signature::kKind));
    result.inputs.push_back(std::move(input));
  }
  for (const std::string &name : inputSymbolsOf(method)) {
    auto &size = result.sizes.emplace_back(std::make_unique<manifest::NamedSizeT>());
    signature::Range range = signature::rangeOf(method, name);
    size->name = name;
    size->min = range.min;
    size->max = range.max;
  }
}

void describeFixedArguments(exec::ProgramOp method, manifest::MethodT &result) {
  auto arguments = method->getAttrOfType<ArrayAttr>(signature::kArguments);
  auto constants = method->getAttrOfType<DictionaryAttr>(signature::kFixed);
  if (!arguments || !constants)
    return;
  for (Attribute argument : arguments)
    if (auto name = dyn_cast<StringAttr>(argument))
      result.arguments.push_back(name.str());
  for (NamedAttribute constant : constants)
    if (auto value = dyn_cast<StringAttr>(constant.getValue())) {
      auto &fixed = result.fixed.emplace_back(std::make_unique<manifest::FixedT>());
      fixed->path = constant.getName().str();
      fixed->value = value.str();
    }
}

} // namespace

std::unique_ptr<manifest::MethodT> describeMethod(exec::ProgramOp method) {
  auto result = std::make_unique<manifest::MethodT>();
  result->name = method.getName();
  result->symbol = method->getAttrOfType<StringAttr>(program::kEntry).str();
  describeInputs(method, *result);
  describeFixedArguments(method, *result);
  for (auto [index, type] : llvm::enumerate(method.getResultTypes())) {
    if (auto input = method.getResultAttrOfType<IntegerAttr>(index, signature::kWrites))
      result->inputs[input.getInt()]->written = true;
    else
      result->outputs.push_back(describeTensor("output" + std::to_string(index), type));
  }
  std::vector<Kind> leaves;
  result->result = describeNesting(nestingOf(method, result->outputs.size()), leaves);
  if (leaves.size() != result->outputs.size()) {
    method.emitError() << signature::kNesting << " does not have a leaf for each output";
    return nullptr;
  }
  for (auto [output, kind] : llvm::zip_equal(result->outputs, leaves))
    output->kind = kind;
  return result;
}

} // namespace kiln
