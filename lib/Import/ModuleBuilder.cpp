#include "lib/Import/ModuleBuilder.h"

#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Weights.h"

using namespace mlir;

namespace kiln {

OwningOpRef<ModuleOp> makeModule(Location location) {
  location.getContext()->loadDialect<func::FuncDialect, KilnDialect, ts::TsDialect>();
  return ModuleOp::create(location);
}

func::FuncOp TsBuilder::declareMethod(StringRef name, ArrayRef<BoundInput> inputs) {
  SmallVector<Type> types;
  SmallVector<DictionaryAttr> attributes;
  for (const BoundInput &input : inputs) {
    types.push_back(ts::TensorType::get(getContext(), input.shape, input.dtype));
    NamedAttrList list;
    list.set(signature::kName, getStringAttr(input.name));
    list.set(signature::kPath, getStringAttr(input.path));
    if (!input.scalarKind.empty())
      list.set(signature::kKind, getStringAttr(input.scalarKind));
    attributes.push_back(list.getDictionary(getContext()));
  }
  setInsertionPointToEnd(module.getBody());
  setLoc(module.getLoc());
  return func::FuncOp::create(*this, name, getFunctionType(types, {}), ArrayRef<NamedAttribute>(),
                              attributes);
}

Value TsBuilder::input(func::FuncOp method, size_t index) {
  Value input = method.getArgument(index);
  auto kind = method.getArgAttrOfType<StringAttr>(index, signature::kKind);
  if (!kind)
    return input;
  return call("aten::item", input,
              kind == "int"     ? Type(getType<ts::IntType>())
              : kind == "float" ? Type(getType<ts::FloatType>())
                                : Type(getType<ts::BoolType>()));
}

void TsBuilder::returnFrom(func::FuncOp method, Value result) {
  func::ReturnOp::create(*this, result);
  method.setType(getFunctionType(method.getArgumentTypes(), result.getType()));
}

Value TsBuilder::call(StringRef callee, ValueRange arguments, Type result) {
  return ts::OperatorOp::create(*this, TypeRange(result), callee, arguments).getResult(0);
}

Value TsBuilder::list(ValueRange items) {
  return ts::ListOp::create(*this, getType<ts::ListType>(), items);
}

Value TsBuilder::tuple(ValueRange items, ArrayRef<StringRef> fields) {
  return ts::TupleOp::create(*this, getType<ts::TupleType>(), items,
                             fields.empty() ? nullptr : getStrArrayAttr(fields));
}

Value TsBuilder::dict(ValueRange keysAndValues) {
  return ts::DictOp::create(*this, getType<ts::DictType>(), keysAndValues);
}

Value TsBuilder::read(ParamOp param) {
  Type core = param.getData().getType();
  return ts::ReadOp::create(*this, ts::TensorType::get(getContext(), shapeOf(core), dtypeOf(core)),
                            param.getSymName());
}

Value TsBuilder::readComplex(ParamOp pairs) {
  return call("aten::view_as_complex", read(pairs), ts::TensorType::get(getContext()));
}

Value TsBuilder::complexNumber(double re, double im) {
  return call("aten::Complex.float_float",
              {literal(getF64FloatAttr(re)), literal(getF64FloatAttr(im))}, getType<ts::AnyType>());
}

Value TsBuilder::unsupported(const std::string &what) {
  return call("constant::" + what, {}, getType<ts::AnyType>());
}

std::string ParameterList::claimSymbol(const std::string &wanted) {
  std::string symbol = wanted;
  for (int suffix = 1; !symbols.insert(symbol).second; ++suffix)
    symbol = wanted + "_" + std::to_string(suffix);
  return symbol;
}

DenseResourceElementsAttr ParameterList::makeData(StringRef name, ArrayRef<int64_t> shape,
                                                  DType dtype, AsmResourceBlob bytes) const {
  return makeResource(name, RankedTensorType::get(shape, toType(dtype, module->getContext())),
                      std::move(bytes));
}

ParamOp ParameterList::add(const std::string &name, DenseResourceElementsAttr data, Traits traits) {
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  if (last)
    builder.setInsertionPointAfter(last);
  last = ParamOp::create(builder, module.getLoc(), claimSymbol(name),
                         traits.isNamed ? builder.getStrArrayAttr({name})
                                        : builder.getStrArrayAttr({}),
                         data, traits.isBuffer);
  if (!traits.isContiguous)
    last->setAttr(ts::kStrided, builder.getUnitAttr());
  return last;
}

} // namespace kiln
