#include "passes/frontend/Calls.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

constexpr StringLiteral kBox = "prim::NumToTensor";

bool isBox(Operation *op) {
  auto call = dyn_cast<OperatorOp>(op);
  return call && call.getCallee() == kBox && op->getNumOperands() == 1 &&
         op->getNumResults() == 1 && isa<IntType, FloatType, BoolType>(op->getOperand(0).getType());
}

Datum datumOfConstant(ConstantOp op) {
  Attribute value = op.getValue();
  if (auto text = dyn_cast<StringAttr>(value))
    return Text{text.str()};
  if (auto real = dyn_cast<FloatAttr>(value))
    return Scalar::real(real.getValueAsDouble());
  if (auto truth = dyn_cast<BoolAttr>(value))
    return Scalar::boolean(truth.getValue());
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return Scalar::integer(integer.getInt());
  if (auto size = dyn_cast<SizeAttr>(value))
    return isa<BoolType>(op.getType()) ? Scalar::boolean(size.getValue())
                                       : Scalar::integer(size.getValue());
  return {};
}

Value spellScalar(CallBuilder &builder, const Scalar &scalar) {
  if (scalar.runTimeFloat())
    return scalar.runTimeFloat()->identity();
  if (scalar.isFloat())
    return ConstantOp::create(builder, builder.getF64FloatAttr(*scalar.constant()));
  Size value = scalar.toInt();
  bool isBool = scalar.kind() == Scalar::Kind::Bool;
  Attribute attribute = SizeAttr::get(builder.getContext(), value);
  if (value.isConstant())
    attribute = isBool ? Attribute(builder.getBoolAttr(value != 0))
                       : Attribute(builder.getI64IntegerAttr(value.constantTerm()));
  Type type = isBool ? Type(builder.getType<BoolType>()) : Type(builder.getType<IntType>());
  return ConstantOp::create(builder, type, attribute);
}

bool isFresh(const Tensor &tensor) { return isa<RankedTensorType>(tensor.identity().getType()); }

Datum dtypeArgument(DType dtype) { return Scalar::integer(codeOf(dtype)); }

} // namespace

bool isLiteral(Operation *op) { return isa<ConstantOp, ListOp, TupleOp, DictOp>(op) || isBox(op); }

Datum datumOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !isLiteral(op)) {
    if (isa<FloatType>(value.getType()))
      return Scalar::real(Tensor(value));
    return isa<TensorType>(value.getType()) ? Datum::itself(value) : Datum(Kind::Undefined);
  }
  if (auto constant = dyn_cast<ConstantOp>(op))
    return datumOfConstant(constant);
  if (isBox(op))
    return Datum::boxed(datumOf(op->getOperand(0)).scalar());
  return assemble(op, datumsOf(op->getOperands()));
}

Datum assemble(Operation *op, std::vector<Datum> items) {
  auto tuple = dyn_cast<TupleOp>(op);
  if (!tuple)
    return Datum::container(isa<ListOp>(op) ? Kind::List : Kind::Dict,
                            Datum::tuple(std::move(items)));
  std::vector<std::string> fields;
  if (ArrayAttr names = tuple.getFieldsAttr())
    for (StringRef name : names.getAsValueRange<StringAttr>())
      fields.push_back(name.str());
  return Datum::tuple(std::move(items), std::move(fields));
}

std::vector<Datum> datumsOf(ValueRange values) {
  std::vector<Datum> datums;
  for (Value value : values)
    datums.push_back(datumOf(value));
  return datums;
}

SmallVector<Value> tensorsIn(ValueRange values) {
  SmallVector<Value> tensors;
  for (Value value : values) {
    if (Operation *op = value.getDefiningOp(); op && isLiteral(op))
      tensors.append(tensorsIn(op->getOperands()));
    else if (isa<TensorType, FloatType>(value.getType()))
      tensors.push_back(value);
  }
  return tensors;
}

Callee calleeOf(OperatorOp op) { return *OperatorTable::get().lookup(op.getCallee()); }

bool isWrite(Operation *op) {
  auto call = dyn_cast<OperatorOp>(op);
  return call && calleeOf(call).inPlace;
}

Datum replaceFresh(const Datum &datum, uint64_t firstCell,
                   function_ref<Value(Value, bool)> replace) {
  if (datum.is(Kind::Tensor) && isFresh(datum.tensor()))
    return Datum::itself(replace(datum.tensor().identity(), false));
  if (datum.isNumber() && datum.scalar().runTimeFloat() &&
      isFresh(*datum.scalar().runTimeFloat())) {
    Scalar real = Scalar::real(Tensor(replace(datum.scalar().runTimeFloat()->identity(), true)));
    return datum.is(Kind::Boxed) ? Datum::boxed(real) : Datum(real);
  }
  if (datum.is(Kind::Rows) && isFresh(datum.tensor())) {
    Value rows = replace(datum.tensor().identity(), false);
    return Datum::rows(rows, datum.itemKind(),
                       replaceFresh(Datum::tuple(datum.parts()), firstCell, replace).parts());
  }
  if (datum.isContainer() && datum.cell()->birth >= firstCell)
    return Datum::container(datum.kind(), replaceFresh(datum.cell()->contents, firstCell, replace));
  if (!datum.is(Kind::Tuple))
    return datum;
  std::vector<Datum> items;
  for (const Datum &item : datum.parts())
    items.push_back(replaceFresh(item, firstCell, replace));
  return Datum::tuple(std::move(items), datum.fields().vec());
}

Value CallBuilder::spell(const Datum &datum) {
  const Datum &sequence = datum.isContainer() ? datum.cell()->contents : datum;
  SmallVector<Value> items;
  for (const Datum &item : sequence.parts())
    items.push_back(spell(item));
  switch (datum.kind()) {
  case Kind::None:
    return ConstantOp::create(*this, getUnitAttr());
  case Kind::Scalar:
    return spellScalar(*this, datum.scalar());
  case Kind::Boxed:
    return call(kBox, {datum.scalar()}, TensorType::get(context, {}, datum.scalar().dtype()))
        .getResult(0);
  case Kind::Text:
    return ConstantOp::create(*this, getStringAttr(datum.text().characters));
  case Kind::Tensor:
    return datum.tensor().identity();
  case Kind::Tuple:
    return TupleOp::create(*this, getType<TupleType>(), items,
                           datum.fields().empty()
                               ? nullptr
                               : getStrArrayAttr(llvm::to_vector_of<StringRef>(datum.fields())));
  case Kind::List:
    return ListOp::create(*this, getType<ListType>(), items);
  case Kind::Dict:
    return DictOp::create(*this, getType<DictType>(), items);
  default:
    return UninitializedOp::create(*this, getType<AnyType>());
  }
}

OperatorOp CallBuilder::call(StringRef callee, ArrayRef<Datum> arguments, TypeRange results) {
  auto operands = llvm::map_to_vector(arguments, [&](const Datum &datum) { return spell(datum); });
  return OperatorOp::create(*this, results, callee, operands);
}

Value CallBuilder::tensor(const Scalar &value, DType dtype) {
  std::string callee = "aten::tensor." + value.typeName().str();
  return call(callee, {value, dtypeArgument(dtype), Datum(), Scalar::boolean(0)},
              TensorType::get(context, {}, dtype))
      .getResult(0);
}

Value CallBuilder::convert(Value tensor, DType dtype) {
  if (typeOf(tensor).getDType() == dtype)
    return tensor;
  Datum no = Scalar::boolean(0);
  return call("aten::to.dtype", {Datum::itself(tensor), dtypeArgument(dtype), no, no, Datum()},
              TensorType::get(context, typeOf(tensor).getShape(), dtype))
      .getResult(0);
}

Value CallBuilder::copy(Value target, Value source, bool inPlace) {
  return call(inPlace ? "aten::copy_" : "aten::copy",
              {Datum::itself(target), Datum::itself(source), Scalar::boolean(0)}, target.getType())
      .getResult(0);
}

Value Scratch::standIn(Value value) {
  if (const Value *known = llvm::find(originals, value); known != originals.end())
    return block.getArgument(known - originals.begin());
  originals.push_back(value);
  return block.addArgument(coreTypeOf(value.getType()), value.getLoc());
}

Replay::Replay(Operation *call, OpBuilder &builder, Import importer)
    : Expansion(builder, call->getLoc(), defaultDTypeOf(call)), importer(std::move(importer)) {
  if (auto names = call->getAttrOfType<ArrayAttr>("binds"))
    binds = names.getValue();
  if (auto answers = call->getAttrOfType<DenseBoolArrayAttr>("decisions"))
    decisions = answers.asArrayRef();
  if (auto conditions = call->getAttrOfType<ShapeAttr>(kFacts))
    facts = conditions.getValue();
}

Replay::Replay(Operation *call, Scratch &scratch)
    : Replay(call, scratch.builder, [&scratch](Value value) { return scratch.standIn(value); }) {}

SmallVector<Value> Replay::run(StringRef callee, ValueRange arguments) {
  name = callee;
  std::vector<Datum> datums = datumsOf(arguments);
  uint64_t firstCell = Cell::now();
  SmallVector<Value> results;
  replaceFresh(OperatorTable::get().lookup(callee)->expand(datums), firstCell,
               [&](Value core, bool) { return results.emplace_back(core); });
  return results;
}

std::string Replay::freshSymbol(bool) {
  if (binds.empty())
    rejectAlteredCall();
  return cast<StringAttr>(binds.consume_front()).str();
}

bool Replay::decide(const Size &) {
  if (decisions.empty())
    rejectAlteredCall();
  return decisions.consume_front();
}

void retype(OperatorOp op) {
  Scratch scratch(op.getContext());
  Replay replay(op, scratch);
  SmallVector<Value> results = replay.run(op);
  if (results.size() != op.getNumResults())
    rejectAlteredCall();
  for (auto [result, core] : llvm::zip_equal(op.getResults(), results))
    if (isa<TensorType>(result.getType()))
      result.setType(TensorType::get(op.getContext(), shapeOf(core), dtypeOf(core)));
}

void rejectAlteredCall() {
  throw Refusal{Refusal::Kind::Invalid,
                "this call does not have the results, binds or decisions that --kiln-infer-types "
                "gives it"};
}

} // namespace kiln::ts
