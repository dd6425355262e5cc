#include "dialects/ts/Ops.h"

#include "dialects/kiln/Ops.h"
#include "dialects/kiln/SizeSyntax.h"
#include "dialects/kiln/Version.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/ts/Dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/ts/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/ts/Ops.cpp.inc"

namespace kiln::ts {
namespace {

/// The type of a constant that holds `value`, or null. A size can also be a bool.
Type typeOfConstant(Attribute value) {
  MLIRContext *context = value.getContext();
  auto integer = dyn_cast<IntegerAttr>(value);
  auto real = dyn_cast<FloatAttr>(value);
  if (isa<BoolAttr>(value))
    return BoolType::get(context);
  if (isa<SizeAttr>(value) || (integer && integer.getType().isSignlessInteger(64)))
    return IntType::get(context);
  if (real && real.getType().isF64())
    return FloatType::get(context);
  if (isa<StringAttr>(value))
    return StrType::get(context);
  return isa<UnitAttr>(value) ? NoneType::get(context) : Type();
}

LogicalResult verifyYield(Region &region, size_t values, size_t sizes = 0) {
  Operation *parent = region.getParentOp();
  auto yield = region.front().empty() ? nullptr : dyn_cast<YieldOp>(region.front().back());
  if (!yield)
    return parent->emitOpError("needs a ts.yield at the end of each region");
  if (yield.getValues().size() != values)
    return yield.emitOpError("must yield ") << values << " values";
  if (yield.getSizes().value_or(Shape()).size() != sizes)
    return yield.emitOpError("must yield ") << sizes << " sizes";
  return success();
}

LogicalResult verifyState(Operation *user, FlatSymbolRefAttr name, SymbolTableCollection &symbols) {
  if (!symbols.lookupNearestSymbolFrom<StateOp>(user, name))
    return user->emitOpError() << "refers to " << name << ", which is no ts.state";
  return success();
}

} // namespace

void TsDialect::initialize() {
  addInterfaces<VersionedBytecode>();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/ts/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/ts/Ops.cpp.inc"
      >();
}

DType defaultDTypeOf(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto name = op->getAttrOfType<StringAttr>(kDefaultDType))
      return parseDType(name).value_or(DType::F32);
  return DType::F32;
}

RankedTensorType coreTypeOf(Type type) {
  if (auto tensor = dyn_cast<TensorType>(type))
    return tensor.getCore();
  auto core = dyn_cast<RankedTensorType>(type);
  return core ? core : tensorType({}, DType::F64, type.getContext());
}

Type TensorType::parse(AsmParser &parser) {
  if (failed(parser.parseOptionalLess()))
    return get(parser.getContext());
  Shape shape;
  StringRef name;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     [&] { return parseSize(parser, shape.emplace_back()); }) ||
      parser.parseComma() || parser.parseKeyword(&name) || parser.parseGreater())
    return {};
  std::optional<DType> dtype = parseDType(name);
  if (!dtype) {
    parser.emitError(parser.getNameLoc(), "unknown dtype '") << name << "'";
    return {};
  }
  if (llvm::any_of(shape, [](const Size &size) { return size.constant().value_or(0) < 0; })) {
    parser.emitError(parser.getNameLoc(), "a size cannot be negative");
    return {};
  }
  return get(parser.getContext(), shape, *dtype);
}

void TensorType::print(AsmPrinter &printer) const {
  if (!isKnown())
    return;
  printer << "<[";
  llvm::interleaveComma(getShape(), printer, [&](const Size &size) { printSize(printer, size); });
  printer << "], " << nameOf(getDType()) << ">";
}

void ConstantOp::build(OpBuilder &builder, OperationState &state, Attribute value) {
  build(builder, state, typeOfConstant(value), value);
}

ParseResult ConstantOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &builder = parser.getBuilder();
  StringRef kind;
  if (parser.parseKeyword(&kind))
    return failure();
  Attribute value;
  Size size;
  double real = 0;
  std::string text;
  if (kind == "none") {
    value = builder.getUnitAttr();
  } else if (kind == "bool" && succeeded(parser.parseOptionalKeyword("true"))) {
    value = builder.getBoolAttr(true);
  } else if (kind == "bool" && succeeded(parser.parseOptionalKeyword("false"))) {
    value = builder.getBoolAttr(false);
  } else if (kind == "int" || kind == "bool") {
    if (parseSize(parser, size))
      return failure();
    value = SizeAttr::get(builder.getContext(), size);
    if (kind == "int" && size.isConstant())
      value = builder.getI64IntegerAttr(*size.constant());
  } else if (kind == "float") {
    if (parser.parseFloat(real))
      return failure();
    value = builder.getF64FloatAttr(real);
  } else if (kind == "str") {
    if (parser.parseString(&text))
      return failure();
    value = builder.getStringAttr(text);
  } else {
    return parser.emitError(parser.getNameLoc(), "expected int, float, bool, str or none");
  }
  state.getOrAddProperties<Properties>().value = value;
  state.addTypes(kind == "bool" ? builder.getType<BoolType>() : typeOfConstant(value));
  return parser.parseOptionalAttrDict(state.attributes);
}

void ConstantOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getType().getAbstractType().getName().split('.').second;
  if (!isa<UnitAttr>(getValue()))
    printer << ' ';
  if (auto size = dyn_cast<SizeAttr>(getValue()))
    printSize(printer, size.getValue());
  else if (!isa<UnitAttr>(getValue()))
    printer.printAttributeWithoutType(getValue());
  printer.printOptionalAttrDict((*this)->getAttrs(), {"value"});
}

LogicalResult ConstantOp::verify() {
  if (typeOfConstant(getValue()) == getType() ||
      (isa<SizeAttr>(getValue()) && isa<BoolType>(getType())))
    return success();
  return emitOpError("of type ") << getType() << " cannot hold " << getValue();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto param = symbols.lookupNearestSymbolFrom<ParamOp>(*this, getSymbolAttr());
  if (!param)
    return emitOpError() << "refers to " << getSymbolAttr() << ", which is no kiln.param";
  if (param.getData().getType() != getType().getCore())
    return emitOpError("must have its parameter's type, ") << param.getData().getType();
  return success();
}

LogicalResult TupleOp::verify() {
  if (getFields() && getFields()->size() != getItems().size())
    return emitOpError("needs one field name per item");
  return success();
}

LogicalResult DictOp::verify() {
  if (getItems().size() % 2 != 0)
    return emitOpError("needs a value for each key");
  return success();
}

LogicalResult OperatorOp::verify() {
  if (!getCallee().contains("::"))
    return emitOpError("needs a qualified name, such as aten::add.Tensor");
  return success();
}

LogicalResult StateOp::verifyRegions() { return verifyYield(getInitial(), 1); }

LogicalResult GetStateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyState(*this, getSymbolAttr(), symbols);
}

LogicalResult SetStateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyState(*this, getSymbolAttr(), symbols);
}

LogicalResult IfOp::verifyRegions() {
  return success(succeeded(verifyYield(getThenRegion(), getNumResults())) &&
                 succeeded(verifyYield(getElseRegion(), getNumResults())));
}

LogicalResult LoopOp::verifyRegions() {
  size_t carried = getInputs().size();
  if (getNumResults() != carried || getBody().getNumArguments() != carried + 1)
    return emitOpError("needs a result and a body argument per input, after the iteration number");
  return verifyYield(getBody(), carried + 1);
}

LogicalResult BranchOp::verifyRegions() {
  return success(succeeded(verifyYield(getThenRegion(), getNumResults(), getDefines().size())) &&
                 succeeded(verifyYield(getElseRegion(), getNumResults(), getDefines().size())));
}

LogicalResult WhileOp::verifyRegions() {
  if (getInputs().size() != getNumResults() ||
      !llvm::equal(getBody().getArgumentTypes(), getResultTypes()))
    return emitOpError("needs an input, and a body argument of the same type, per result");
  if (getInitial().size() != getDefines().size())
    return emitOpError("needs an initial value per symbol");
  return verifyYield(getBody(), getNumResults(), getDefines().size());
}

LogicalResult WriteBackOp::verify() {
  if (getArguments().empty() || getArguments().front().getType() != getType())
    return emitOpError("must have the type of the operator's first argument");
  return success();
}

} // namespace kiln::ts
