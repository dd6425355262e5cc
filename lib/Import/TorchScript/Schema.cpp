#include "lib/Import/TorchScript/Schema.h"

#include "lib/Import/ModuleBuilder.h"

using c10::IValue;
using c10::TypeKind;
using c10::TypePtr;

namespace kiln {
namespace {

void collectTensors(const IValue &value, const TypePtr &type, const std::string &path,
                    std::vector<InputSpec> &inputs) {
  if (value.isTensor()) {
    const at::Tensor &tensor = value.toTensor();
    std::optional<DType> dtype = toDType(tensor.scalar_type());
    if (!dtype)
      throw ImportError("input '" + path + "' was traced with the unsupported dtype " +
                        c10::toString(tensor.scalar_type()) +
                        (tensor.is_complex() ? kComplexInputAdvice.str() : ""));
    inputs.push_back({path, path, Shape(tensor.sizes().begin(), tensor.sizes().end()), dtype});
  } else if (auto tuple = type->cast<c10::TupleType>(); tuple && value.isTuple()) {
    for (size_t i = 0; i < std::min(value.toTupleRef().size(), tuple->elements().size()); ++i)
      collectTensors(value.toTupleRef().elements()[i], tuple->elements()[i],
                     path + "." + itemName(*tuple, i), inputs);
  } else if (type->kind() == TypeKind::ListType && value.isList()) {
    for (auto [i, item] : llvm::enumerate(value.toListRef()))
      collectTensors(item, type->containedType(0), path + "." + std::to_string(i), inputs);
  } else if (type->kind() == TypeKind::DictType && value.isGenericDict()) {
    for (const auto &entry : value.toGenericDict()) {
      const IValue &key = entry.key();
      collectTensors(entry.value(), type->containedType(1),
                     path + "." + (key.isString() ? key.toStringRef() : c10::str(key)), inputs);
    }
  }
}

} // namespace

std::vector<InputSpec> recordedInputs(const TorchModel &model, const std::string &method) {
  std::vector<InputSpec> inputs;
  for (auto [value, parameter] :
       llvm::zip(model.recordedArguments(method), parametersOf(model.method(method))))
    collectTensors(value, parameter.type(), parameter.name(), inputs);
  return inputs;
}

llvm::ArrayRef<c10::Argument> parametersOf(const torch::jit::Function &method) {
  return llvm::ArrayRef(method.getSchema().arguments()).drop_front();
}

std::string signatureOf(const torch::jit::Function &method) {
  std::vector<std::string> words;
  for (const c10::Argument &parameter : parametersOf(method)) {
    words.push_back(parameter.name() + ": " + parameter.type()->annotation_str());
    if (const std::optional<IValue> &value = parameter.default_value())
      words.back() += " = " + (value->isTensor() ? "tensor(...)" : c10::str(*value));
  }
  return method.name() + "(" + llvm::join(words, ", ") + ")";
}

std::optional<Fields> fieldsOf(const TypePtr &type) {
  auto tuple = type->cast<c10::TupleType>();
  auto object = type->cast<c10::ClassType>();
  if (!tuple && (!object || object->is_module() || object->hasAttribute("capsule")))
    return std::nullopt;
  Fields fields;
  for (auto [index, field] : llvm::enumerate(type->containedTypes()))
    fields.emplace_back(tuple ? itemName(*tuple, index) : object->getAttributeName(index), field);
  return fields;
}

std::string itemName(const c10::TupleType &tuple, size_t index) {
  return tuple.schema() ? tuple.schema()->arguments()[index].name() : std::to_string(index);
}

} // namespace kiln
