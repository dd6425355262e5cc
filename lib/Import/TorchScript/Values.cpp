#include "lib/Import/TorchScript/Values.h"

#include "lib/Import/TorchScript/Quantized.h"

using namespace mlir;
using c10::IValue;
using c10::TypeKind;

namespace kiln {

Type convertType(const c10::TypePtr &type, MLIRContext *context) {
  switch (type->kind()) {
  case TypeKind::TensorType:
    return ts::TensorType::get(context);
  case TypeKind::IntType:
  case TypeKind::SymIntType:
  case TypeKind::ScalarTypeType:
  case TypeKind::LayoutType:
  case TypeKind::MemoryFormatType:
    return ts::IntType::get(context);
  case TypeKind::FloatType:
    return ts::FloatType::get(context);
  case TypeKind::BoolType:
    return ts::BoolType::get(context);
  case TypeKind::StringType:
  case TypeKind::DeviceObjType:
    return ts::StrType::get(context);
  case TypeKind::NoneType:
    return ts::NoneType::get(context);
  case TypeKind::ListType:
    return ts::ListType::get(context);
  case TypeKind::TupleType:
  case TypeKind::EnumType:
    return ts::TupleType::get(context);
  case TypeKind::DictType:
    return ts::DictType::get(context);
  default:
    return ts::AnyType::get(context);
  }
}

Value ValueBuilder::tupleOf(ValueRange items, const c10::TupleType *type) {
  SmallVector<StringRef> fields;
  if (type && type->schema())
    for (const c10::Argument &field : type->schema()->arguments())
      fields.push_back(field.name());
  return tuple(items, fields);
}

Value ValueBuilder::object(const c10::ClassType &type) {
  return ts::ObjectOp::create(*this, getType<ts::AnyType>(), type.annotation_str());
}

Value ValueBuilder::readAs(ParamOp param, const at::Tensor &saved) {
  return saved.is_complex() ? readComplex(param) : read(param);
}

Value ValueBuilder::tensor(const at::Tensor &tensor, std::optional<Slot> holder) {
  if (!tensor.defined())
    return literal(getUnitAttr());
  if (tensor.scalar_type() == c10::kQUInt8 && tensor.qscheme() == c10::kPerTensorAffine)
    return call("aten::quantize_per_tensor",
                {read(parameters.unnamed(tensor.dequantize(), holder)), constant(tensor.q_scale()),
                 constant(tensor.q_zero_point()), constant(c10::kQUInt8)},
                getType<ts::TensorType>());
  if (std::optional<std::string> reason = whyUnsupported(tensor))
    return unsupported(*reason + "Tensor");
  // This is how a trace stores a Python number.
  bool isFloat = tensor.scalar_type() == c10::kDouble;
  if (!holder && tensor.dim() == 0 && (isFloat || tensor.scalar_type() == c10::kLong))
    return call("prim::NumToTensor.Scalar", constant(tensor.item()), getType<ts::TensorType>());
  if (!holder && tensor.dim() == 0 && tensor.scalar_type() == c10::kComplexDouble)
    return constant(tensor.item());
  return readAs(parameters.unnamed(tensor, holder), tensor);
}

Value ValueBuilder::instance(const c10::ivalue::Object &value, std::optional<Slot> holder) {
  c10::ClassTypePtr type = value.type();
  if (llvm::any_of(value.slots(), [](const IValue &slot) { return slot.isCapsule(); }))
    return unsupported(type->name()->name());
  Value result = object(*type);
  if (!type->is_module())
    for (auto [i, slot] : llvm::enumerate(value.slots()))
      ts::SetAttrOp::create(*this, result, type->getAttributeName(i), constant(slot, holder));
  return result;
}

Value ValueBuilder::constant(const IValue &value, std::optional<Slot> holder) {
  if (value.isNone())
    return literal(getUnitAttr());
  if (value.isBool())
    return literal(getBoolAttr(value.toBool()));
  if (value.isInt())
    return literal(getI64IntegerAttr(value.toInt()));
  if (value.isDouble())
    return literal(getF64FloatAttr(value.toDouble()));
  if (value.isComplexDouble())
    return complexNumber(value.toComplexDouble().real(), value.toComplexDouble().imag());
  if (value.isString())
    return literal(getStringAttr(value.toStringRef()));
  // An attribute says where the model ran when it was saved, and not where it will run.
  if (value.isDevice())
    return literal(getStringAttr(holder ? "cpu" : value.toDevice().str()));
  if (value.isTensor())
    return tensor(value.toTensor(), holder);
  if (value.isObject()) {
    std::optional<IValue> unpacked = unpackParameters(value);
    return unpacked ? constant(*unpacked, holder) : instance(value.toObjectRef(), holder);
  }
  if (value.isEnum())
    return tuple({constant(value.toEnumHolder()->name()), constant(value.toEnumHolder()->value())});

  SmallVector<Value> items;
  if (value.isList()) {
    for (const IValue &item : value.toListRef())
      items.push_back(constant(item, holder));
    return list(items);
  }
  if (value.isTuple()) {
    for (const IValue &item : value.toTupleRef().elements())
      items.push_back(constant(item, holder));
    return tupleOf(items, value.toTupleRef().type().get());
  }
  if (value.isGenericDict()) {
    for (const auto &entry : value.toGenericDict())
      items.append({constant(entry.key(), holder), constant(entry.value(), holder)});
    return dict(items);
  }
  return unsupported(value.tagKind());
}

Value ValueBuilder::attribute(Slot slot) {
  if (ParamOp param = parameters.find(slot))
    return readAs(param, slot.first->getSlot(slot.second).toTensor());
  // Most published files were saved without a call to `eval()`.
  if (slot.first->type()->getAttributeName(slot.second) == "training")
    return constant(false);
  return constant(slot.first->getSlot(slot.second), slot);
}

Value ValueBuilder::argument(const Argument &source, func::FuncOp method) {
  SmallVector<Value> items;
  for (auto [i, item] : llvm::enumerate(source.items)) {
    if (source.kind == Argument::Kind::Dict)
      items.push_back(constant(source.keys[i]));
    items.push_back(argument(item, method));
  }
  switch (source.kind) {
  case Argument::Kind::Tuple:
    return tupleOf(items, source.tupleType.get());
  case Argument::Kind::List:
    return list(items);
  case Argument::Kind::Dict:
    return dict(items);
  case Argument::Kind::Object: {
    Value result = object(*source.classType);
    for (auto [i, item] : llvm::enumerate(items))
      ts::SetAttrOp::create(*this, result, source.classType->getAttributeName(i), item);
    return result;
  }
  case Argument::Kind::Unknown:
    return ts::UninitializedOp::create(*this, getType<ts::AnyType>());
  case Argument::Kind::Constant:
    // A default is never a traced number, even if it is a 0-dim tensor.
    if (source.constant.isTensor() && !whyUnsupported(source.constant.toTensor()))
      return readAs(parameters.unnamed(source.constant.toTensor(), std::nullopt),
                    source.constant.toTensor());
    return constant(source.constant);
  case Argument::Kind::Input:
    break;
  }
  return input(method, source.input);
}

} // namespace kiln
