#include "passes/frontend/inference/State.h"

#include "dialects/kiln/Weights.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Use = Form::Use;

/// Nothing that a call makes is there for the next, but for constants.
const Boundary kBetweenCalls;

template <typename Number>
void appendBytes(std::vector<char> &bytes, Number number) {
  llvm::append_range(bytes, std::bit_cast<std::array<char, sizeof(Number)>>(number));
}

/// Appends the elements of the numbers and parameters in `datum`.
LogicalResult appendElements(std::vector<char> &bytes, const Datum &datum, SymbolTable &symbols) {
  if (datum.is(Datum::Kind::List))
    return success(llvm::all_of(datum.cell()->contents.parts(), [&](const Datum &item) {
      return succeeded(appendElements(bytes, item, symbols));
    }));
  if (!datum.isNumber()) {
    auto read = datum.tensor().identity().getDefiningOp<ReadOp>();
    FailureOr<ArrayRef<char>> data = read ? bytesOf(symbols.lookup<ParamOp>(read.getSymbol()))
                                          : FailureOr<ArrayRef<char>>(failure());
    if (succeeded(data))
      llvm::append_range(bytes, *data);
    return data;
  }
  const Scalar &scalar = datum.scalar();
  if (!scalar.constant())
    return failure();
  if (scalar.isFloat())
    appendBytes(bytes, *scalar.constant());
  else if (scalar.kind() == Scalar::Kind::Int)
    appendBytes(bytes, scalar.toInt().constantTerm());
  else
    appendBytes(bytes, scalar.toInt() != 0);
  return success();
}

} // namespace

ModelState::ModelState(ModuleOp module, Setting &setting)
    : symbols(module), first(setting, scratch, module.getLoc()) {
  for (StateOp op : module.getOps<StateOp>()) {
    Datum initial = first.evaluate(op.getInitial().front(), {}).front();
    Form form = Form::Survey(first, kBetweenCalls).noteSharing(initial).of(initial);
    variables.push_back({op, initial, form, form});
  }
}

FlatSymbolRefAttr ModelState::symbolOf(Variable &variable, size_t index, size_t count) const {
  std::string name = variable.op.getSymName().str();
  if (count > 1) {
    name += "." + std::to_string(index);
    while (symbols.lookup(name))
      name += "_";
  }
  return FlatSymbolRefAttr::get(variable.op.getContext(), name);
}

SmallVector<bool> ModelState::scalarSlotsOf(const Variable &variable) {
  SmallVector<bool> isScalar;
  SmallVector<Type> types;
  variable.form.describe(
      [&](Use use) { return Size(isScalar.emplace_back(use != Use::Dimension)); },
      variable.op->getContext(), types);
  return isScalar;
}

SmallVector<Value> ModelState::tensorsOf(const Variable &variable, const Slots &slots,
                                         CallBuilder &builder) {
  SmallVector<Value> tensors;
  for (auto [isScalar, size] : llvm::zip_equal(scalarSlotsOf(variable), slots.sizes))
    if (isScalar)
      tensors.push_back(builder.tensor(Scalar::integer(size), DType::I64));
  tensors.append(slots.tensors);
  return tensors;
}

ModelState::Loaded ModelState::load(func::FuncOp method, Evaluator &evaluator) {
  DenseSet<StringAttr> used;
  method.walk([&](Operation *op) {
    if (isa<GetStateOp, SetStateOp>(op))
      used.insert(op->getAttrOfType<FlatSymbolRefAttr>("symbol").getAttr());
  });
  MLIRContext *context = method.getContext();
  Loaded loaded;
  for (auto [number, variable] : llvm::enumerate(variables)) {
    if (!used.contains(variable.op.getSymNameAttr()))
      continue;
    SmallVector<Type> types;
    variable.form.describe([](Use) { return Size(); }, context, types);
    size_t count = types.size() + llvm::count(scalarSlotsOf(variable), true);
    size_t next = 0;
    auto loadNext = [&](Type type) -> Value {
      return LoadOp::create(evaluator.builder, type, symbolOf(variable, next++, count));
    };
    auto fill = [&](Use use) {
      if (use == Use::Dimension)
        return Size::symbol(evaluator.freshSymbol(/*nonNegative=*/true));
      Datum tensor = Datum::itself(loadNext(TensorType::get(context, {}, DType::I64)));
      Size value = evaluator.call("aten::item", tensor).scalar().toInt();
      return use == Use::Bool ? less(0, value) : value;
    };
    Slots &slots = loaded[number];
    types.clear();
    variable.form.describe([&](Use use) { return slots.sizes.emplace_back(fill(use)); }, context,
                           types);
    slots.tensors = llvm::map_to_vector(types, loadNext);
    evaluator.states[variable.op.getSymNameAttr()] =
        std::make_shared<Cell>(variable.form.build(slots, evaluator.builder));
  }
  return loaded;
}

void ModelState::store(const Loaded &loaded, Evaluator &evaluator) {
  auto valueOf = [&](size_t number) {
    return evaluator.states[variables[number].op.getSymNameAttr()]->contents;
  };
  Form::Survey survey(evaluator, kBetweenCalls);
  for (const auto &[number, found] : loaded)
    survey.noteSharing(valueOf(number));
  for (const auto &[number, found] : loaded) {
    Variable &variable = variables[number];
    variable.widened.join(survey.of(valueOf(number)), /*mostLengths=*/1);
    if (variable.widened != variable.form)
      continue;
    Slots slots;
    variable.form.flatten(valueOf(number), evaluator, slots);
    SmallVector<bool> isSame;
    for (auto [isScalar, now, before] :
         llvm::zip_equal(scalarSlotsOf(variable), slots.sizes, found.sizes))
      if (isScalar)
        isSame.push_back(now == before);
    for (auto [now, before] : llvm::zip_equal(slots.tensors, found.tensors))
      isSame.push_back(now == before);
    for (auto [index, tensor] : llvm::enumerate(tensorsOf(variable, slots, evaluator.builder)))
      if (!isSame[index])
        StoreOp::create(evaluator.builder, symbolOf(variable, index, isSame.size()), tensor);
  }
}

bool ModelState::widen() {
  bool changed = false;
  for (Variable &variable : variables)
    changed |= std::exchange(variable.form, variable.widened) != variable.widened;
  return changed;
}

FailureOr<ParamOp> ModelState::parameterFor(Value value, StringRef name, StateOp place) {
  if (auto read = value.getDefiningOp<ReadOp>())
    return symbols.lookup<ParamOp>(read.getSymbol());
  RankedTensorType type = typeOf(value).getCore();
  std::vector<char> bytes;
  size_t expected = type.hasStaticShape() ? type.getNumElements() * byteWidth(dtypeOf(type)) : -1;
  auto call = value.getDefiningOp<OperatorOp>();
  if (call && call.getCallee() == "kiln::row_extents") {
    Shape shape = typeOf(call.getOperand(0)).getShape();
    for (int64_t row = 0; row < shape.front().constantTerm(); ++row)
      for (const Size &size : llvm::drop_begin(shape))
        appendBytes(bytes, size.constantTerm());
  } else if (!call) {
    bytes.resize(expected);
  } else if (failed(appendElements(bytes, datumOf(call.getOperand(0)), symbols))) {
    bytes.clear();
  }
  if (bytes.size() != expected)
    return emitError(place.getLoc()) << "no support for the first value of '" << name << "'";

  DenseElementsAttr data = dtypeOf(type) == DType::Bool
                               ? DenseElementsAttr::get(type, llvm::to_vector_of<bool>(bytes))
                               : DenseElementsAttr::getFromRawBuffer(type, bytes);
  OpBuilder builder(place);
  auto param = ParamOp::create(builder, place.getLoc(), (name + ".initial").str(),
                               builder.getArrayAttr({}), data, /*buffer=*/true);
  symbols.insert(param);
  return param;
}

LogicalResult ModelState::declare() {
  for (Variable &variable : variables) {
    Slots slots;
    variable.form.flatten(variable.initial, first, slots);
    SmallVector<Value> tensors = tensorsOf(variable, slots, first.builder);
    OpBuilder builder(variable.op);
    for (auto [index, tensor] : llvm::enumerate(tensors)) {
      StringRef name = symbolOf(variable, index, tensors.size()).getValue();
      FailureOr<ParamOp> initial = parameterFor(tensor, name, variable.op);
      if (failed(initial))
        return failure();
      kiln::StateOp::create(builder, variable.op.getLoc(), name, initial->getSymName());
    }
  }
  for (Variable &variable : variables)
    symbols.erase(variable.op);
  return success();
}

} // namespace kiln::ts
