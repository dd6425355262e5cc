#include "lib/Import/Export/Translator.h"

#include "dialects/kiln/Signature.h"
#include "dialects/ts/Support.h"
#include "dialects/ts/expansion/Arguments.h"
#include "lib/Import/Error.h"
#include "lib/Import/Export/DTypes.h"
#include "lib/Import/Export/Expression.h"
#include "lib/Import/Export/HigherOrder.h"
#include "lib/Import/Export/Limits.h"
#include "lib/Import/Export/Schemas.h"
#include "lib/Import/Export/Weights.h"
#include "lib/Plugin/Externs.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kiln::pt2 {
namespace {

using Kind = Argument::Kind;
using Values = SmallVector<Value>;

/// A graph that is being translated. It sees nothing of the one around it.
struct Frame {
  const Graph &graph;
  llvm::StringMap<Value> values;
  llvm::StringMap<const StoredTensor *> weights;
};

class Translator {
public:
  Translator(const std::shared_ptr<Archive> &archive, ModuleOp module)
      : archive(archive), program(archive->program), module(module), builder(module) {
    forEachNode(program.graph, [&](const Node &node, const Graph &) {
      std::optional<Schema> schema = findSchema(node.callee);
      squeezes |= StringRef(node.callee).starts_with("aten::squeeze");
      writesInPlace |= schema && llvm::any_of(schema->arguments, [](const Schema::Formal &formal) {
                         return formal.type().contains('!');
                       });
    });
  }

  void translate(const Signature &signature);

private:
  void bindWeights();
  void bindInputs(func::FuncOp method, const Signature &signature);
  Value nest(const Tree &tree, ArrayRef<Argument> &outputs);

  Values inlineGraph(const Graph &graph, ValueRange inputs);
  void translateNodes();
  void locate(const Node &node);
  void operation(const Node &node);
  Value operandOf(const Node &node, const Argument &argument, StringRef type);
  Value inRecordedOrder(const Argument &tensor);
  bool holdsZeros(const Argument &tensor) const;
  void requireZeros(Value zeroPoints);
  void requireRecordedRank(const Argument &tensor);

  Values higherOrder(const HigherOrder &call);
  Values branch(const HigherOrder &call);
  Values whileLoop(const HigherOrder &call);
  Values scan(const HigherOrder &call);
  /// `step` takes the iteration's number and what is carried. It gives the next condition, and then
  /// what is carried on.
  Values loop(Value trips, Value condition, ValueRange carried,
              function_ref<Values(Value, ValueRange)> step);

  Value valueOf(const Argument &argument);
  Values valuesOf(ArrayRef<Argument> arguments);
  void bind(const Argument &name, Value value);
  Type typeOf(const Argument &name);
  SmallVector<Type> typesOf(ArrayRef<Argument> names);
  Value none() { return valueOf({}); }
  Value integer(int64_t value) { return valueOf(Argument::ofInt(value)); }
  Value tensorCall(StringRef callee, ValueRange arguments) {
    return builder.call(callee, arguments, ts::TensorType::get(module.getContext()));
  }
  void statement(StringRef callee, ValueRange arguments) {
    ts::OperatorOp::create(builder, TypeRange(), callee, arguments);
  }
  Value truthOf(Value value);

  const std::shared_ptr<Archive> &archive;
  const Program &program;
  ModuleOp module;
  TsBuilder builder;
  Frame *frame = nullptr;
  bool inAutocast = false, writesInPlace = false, squeezes = false;
  size_t nodeCount = 0;
};

void Translator::translate(const Signature &signature) {
  func::FuncOp method = builder.declareMethod("forward", signature.inputs);
  builder.setInsertionPointToStart(method.addEntryBlock());
  Frame root{program.graph};
  llvm::SaveAndRestore inRoot(frame, &root);
  bindWeights();
  bindInputs(method, signature);
  translateNodes();

  builder.setLoc(module.getLoc());
  for (const auto &[target, value] : program.writes)
    tensorCall("aten::copy_", {valueOf(target), valueOf(value), valueOf({Kind::Bool})});
  ArrayRef<Argument> outputs = program.outputs;
  builder.returnFrom(method, nest(program.result, outputs));
  method.walk([](Operation *op) {
    if (isa<ts::ConstantOp, ts::ReadOp>(op) && op->use_empty())
      op->erase();
  });
}

void Translator::bindWeights() {
  ParameterList list(module);
  list.claimSymbol("forward");
  for (auto [weight, param] : llvm::zip_equal(program.weights, declareWeights(archive, list))) {
    const StoredTensor &stored = archive->tensors.at(weight.name);
    frame->weights[weight.value] = &stored;
    frame->values[weight.value] = !param ? builder.unsupported(stored.description + "Tensor")
                                  : stored.isComplex ? builder.readComplex(param)
                                                     : builder.read(param);
  }
}

void Translator::bindInputs(func::FuncOp method, const Signature &signature) {
  NamedAttrList fixed;
  size_t next = 0;
  for (auto [input, value] : llvm::zip_equal(program.inputs, signature.values)) {
    bind(input.value, value.isName() ? builder.input(method, next++) : valueOf(value));
    if (!value.isName() && !input.path.empty())
      fixed.set(input.path, builder.getStringAttr(spellConstant(value)));
  }
  if (fixed.empty())
    return;
  method->setAttr(signature::kFixed, fixed.getDictionary(module.getContext()));
  method->setAttr(signature::kArguments,
                  builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(program.positional)));
}

Value Translator::nest(const Tree &tree, ArrayRef<Argument> &outputs) {
  if (tree.kind == Tree::Kind::Leaf) {
    const Argument &output = outputs.consume_front();
    Value value = valueOf(output);
    if (output.kind == Kind::Tensor && squeezes)
      requireRecordedRank(output);
    if (output.kind == Kind::Tensor)
      if (std::optional<DType> dtype = program.graph.typeOf(output).dtype)
        statement("aten::_assert_tensor_metadata",
                  {value, none(), none(), integer(ts::codeOf(*dtype)), none(), none()});
    return value;
  }
  Values items;
  for (auto [index, item] : llvm::enumerate(tree.items)) {
    if (tree.kind == Tree::Kind::Dict)
      items.push_back(valueOf(tree.keys[index]));
    items.push_back(nest(item, outputs));
  }
  if (tree.kind != Tree::Kind::Tuple)
    return tree.kind == Tree::Kind::List ? builder.list(items) : builder.dict(items);
  return builder.tuple(items, llvm::map_to_vector(tree.keys, [](const Argument &key) {
                         return StringRef(key.text);
                       }));
}

Values Translator::inlineGraph(const Graph &graph, ValueRange inputs) {
  Frame callee{graph};
  llvm::SaveAndRestore inCallee(frame, &callee);
  Location caller = builder.getLoc();
  for (auto [name, value] : llvm::zip_equal(graph.inputs, inputs))
    bind(name, value);
  translateNodes();
  builder.setLoc(caller);
  return valuesOf(graph.outputs);
}

void Translator::translateNodes() {
  Location caller = builder.getLoc();
  for (const Node &node : frame->graph.nodes) {
    if (++nodeCount > kMostNodes)
      throw ImportError("the graph is above the limit of " + Twine(kMostNodes) + " nodes");
    builder.setLoc(caller);
    locate(node);
    try {
      if (std::optional<HigherOrder> call = HigherOrder::of(node))
        for (auto [name, value] : llvm::zip_equal(call->outputs, higherOrder(*call)))
          bind(name, value);
      else
        operation(node);
    } catch (ImportError &error) {
      if (!error.location)
        error.location = builder.getLoc();
      throw;
    }
  }
}

void Translator::locate(const Node &node) {
  if (!node.file.empty())
    builder.setLoc(FileLineColLoc::get(module.getContext(), node.file, node.line, 0));
  if (!node.modulePath.empty())
    builder.setLoc(NameLoc::get(builder.getStringAttr(node.modulePath), builder.getLoc()));
}

/// The file knows what a custom operator returned, and so whether `--extern` is right about that.
void checkDeclaredResults(const Graph &graph, const Node &node, const Schema &schema,
                          const ExternOperator &declared) {
  if (node.outputs.size() != declared.like.size())
    throw ImportError("--extern gives " + node.callee + " " + Twine(declared.like.size()) +
                      " results, and the file has " + Twine(node.outputs.size()));
  std::vector<Argument> arguments = argumentsOf(node, schema);
  for (auto [result, position] : llvm::zip_equal(node.outputs, declared.like)) {
    if (result.kind != Kind::Tensor || arguments[position].kind != Kind::Tensor)
      continue;
    const TensorType &made = graph.typeOf(result), &like = graph.typeOf(arguments[position]);
    if (made.dtype != like.dtype || made.exampleSizes != like.exampleSizes)
      throw ImportError("--extern says that a result of " + node.callee + " is like '" +
                        schema.arguments[position].name() +
                        "', but in the file their shapes or dtypes differ");
  }
}

void Translator::operation(const Node &node) {
  std::optional<Schema> schema = findSchema(node.callee);
  std::string callee = node.callee;
  if (const ExternOperator *declared = findExternOperator(callee))
    checkDeclaredResults(frame->graph, node, *schema, *declared);
  Values operands;
  if (schema) {
    for (auto [argument, formal] : llvm::zip_equal(argumentsOf(node, *schema), schema->arguments))
      operands.push_back(operandOf(node, argument, formal.type()));
  } else {
    for (const auto &[name, argument] : node.inputs) {
      operands.push_back(valueOf(argument));
      // Nothing says in which order its definition takes them.
      if (!name.empty() && ts::isSupported(callee))
        callee += ".of_unknown_schema";
    }
  }
  if (StringRef(callee).starts_with("aten::as_strided") && schema)
    operands.front() = inRecordedOrder(argumentsOf(node, *schema).front());
  if (callee == "quantized_decomposed::dequantize_per_channel" &&
      holdsZeros(argumentsOf(node, *schema)[2]))
    requireZeros(std::exchange(operands[2], none()));
  auto plain = schema ? calleeWithoutOut(callee, *schema) : std::nullopt;
  size_t firstOut = operands.size() - (plain ? schema->results.size() : 0);
  auto op = ts::OperatorOp::create(
      builder, typesOf(node.outputs), plain.value_or(callee),
      ArrayRef(operands).take_front(plain == callee ? operands.size() : firstOut));
  Values results(op.getResults());
  for (auto [result, out] : llvm::zip(results, llvm::drop_begin(operands, firstOut)))
    result = tensorCall("kiln::assign_", {out, result});
  for (auto [name, value] : llvm::zip_equal(node.outputs, results))
    bind(name, value);
}

Value Translator::operandOf(const Node &node, const Argument &argument, StringRef type) {
  if (argument.kind == Kind::List)
    return builder.list(llvm::map_to_vector(
        argument.items, [&](const Argument &item) { return operandOf(node, item, ""); }));
  Value value = valueOf(argument);
  if (auto dtype = inAutocast ? autocastDType(frame->graph, node, argument) : std::nullopt)
    return tensorCall("aten::_to_copy", {value, integer(ts::codeOf(*dtype)), none(), none(), none(),
                                         valueOf({Kind::Bool}), none()});
  bool isNumber = isa<ts::IntType, ts::FloatType, ts::BoolType>(typeOf(argument));
  return isNumber && type.starts_with("Tensor") ? tensorCall("prim::NumToTensor.Scalar", value)
                                                : value;
}

// `as_strided` sees memory. Kiln works layouts out from row-major inputs, but the file knows them.
Value Translator::inRecordedOrder(const Argument &tensor) {
  const std::optional<std::vector<int64_t>> &order = frame->graph.typeOf(tensor).order;
  if (order && !writesInPlace) {
    Value dims = builder.list(llvm::map_to_vector(*order, [&](auto dim) { return integer(dim); }));
    Value permuted = tensorCall("aten::permute_copy", {valueOf(tensor), dims});
    return tensorCall("aten::contiguous", {permuted, integer(0)});
  }
  auto isRowMajor = [&](const Input &input) {
    if (input.value.kind != Kind::Tensor)
      return true;
    const TensorType &type = program.graph.typeOf(input.value);
    return type.order && llvm::is_sorted(*type.order);
  };
  if (!llvm::all_of(program.inputs, isRowMajor))
    throw ImportError("no support for as_strided in a program whose example inputs were not "
                      "contiguous");
  return valueOf(tensor);
}

bool Translator::holdsZeros(const Argument &tensor) const {
  const StoredTensor *stored = frame->weights.lookup(tensor.text);
  return stored && stored->dtype && extentOf(*stored).find_first_not_of('\0') == StringRef::npos;
}

// The integer kernels take symmetric weights, and other weights may be bound later.
void Translator::requireZeros(Value zeroPoints) {
  Value areZero = tensorCall("aten::logical_not", tensorCall("aten::any", zeroPoints));
  statement("aten::_assert_async.msg",
            {areZero, valueOf({Kind::String, "the model was compiled for zero points of 0"})});
}

// The export took its sizes not to be 1, where a squeeze would drop them.
void Translator::requireRecordedRank(const Argument &tensor) {
  Value rank = builder.call("aten::dim", valueOf(tensor), builder.getType<ts::IntType>());
  Value recorded = integer(std::ssize(program.graph.typeOf(tensor).sizes));
  Value agree = builder.call("aten::eq.int", {rank, recorded}, builder.getType<ts::BoolType>());
  Value message = valueOf({Kind::String, "the model was exported for a result with {0} dimensions, "
                                         "but a squeeze of a size of 1 leaves {1}"});
  auto check = ts::IfOp::create(builder, TypeRange(), agree);
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&check.getThenRegion());
  ts::YieldOp::create(builder, ValueRange());
  builder.createBlock(&check.getElseRegion());
  statement("kiln::assume", {valueOf({Kind::Bool}), message, builder.list({recorded, rank})});
  ts::YieldOp::create(builder, ValueRange());
}

Values Translator::higherOrder(const HigherOrder &call) {
  if (call.kind == HigherOrder::Kind::Cond)
    return branch(call);
  if (call.kind == HigherOrder::Kind::While)
    return whileLoop(call);
  if (call.kind == HigherOrder::Kind::Scan)
    return scan(call);
  llvm::SaveAndRestore mode(inAutocast, inAutocast || call.kind == HigherOrder::Kind::Autocast);
  return inlineGraph(*call.graphs.front(), valuesOf(call.operands));
}

Value Translator::truthOf(Value value) {
  return isa<ts::TensorType>(value.getType())
             ? builder.call("aten::Bool.Tensor", value, builder.getType<ts::BoolType>())
             : value;
}

Values Translator::branch(const HigherOrder &call) {
  Values operands = valuesOf(call.operands);
  auto op = ts::IfOp::create(builder, typesOf(call.outputs), truthOf(valueOf(call.condition)));
  OpBuilder::InsertionGuard guard(builder);
  for (auto [graph, region] : llvm::zip_equal(call.graphs, op->getRegions())) {
    builder.createBlock(&region);
    ts::YieldOp::create(builder, inlineGraph(*graph, operands));
  }
  return op.getResults();
}

Values Translator::loop(Value trips, Value condition, ValueRange carried,
                        function_ref<Values(Value, ValueRange)> step) {
  // PyTorch's loops never return the tensors that they were given.
  Values copies = llvm::map_to_vector(carried, [&](Value value) {
    return isa<ts::TensorType>(value.getType()) ? tensorCall("aten::clone", {value, none()})
                                                : value;
  });
  auto op = ts::LoopOp::create(builder, ValueRange(copies).getTypes(), trips, condition, copies);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&op.getBody(), {}, builder.getType<ts::IntType>(), op.getLoc());
  for (Value copy : copies)
    body->addArgument(copy.getType(), op.getLoc());
  ts::YieldOp::create(builder, step(body->getArgument(0), body->getArguments().drop_front()));
  return op.getResults();
}

Values Translator::whileLoop(const HigherOrder &call) {
  Values operands = valuesOf(call.operands), first = valuesOf(call.carried);
  auto run = [&](size_t graph, ValueRange carried) {
    Values inputs = carried;
    inputs.append(operands);
    return inlineGraph(*call.graphs[graph], inputs);
  };
  return loop(integer(INT64_MAX), truthOf(run(0, first).front()), first,
              [&](Value, ValueRange carried) {
                Values next = run(1, carried);
                next.insert(next.begin(), truthOf(run(0, next).front()));
                return next;
              });
}

Values Translator::scan(const HigherOrder &call) {
  Values sliced = valuesOf(call.sliced), operands = valuesOf(call.operands), lists;
  while (call.carried.size() + lists.size() < call.outputs.size())
    lists.push_back(builder.list({}));
  Value trips =
      builder.call("aten::size.int", {sliced.front(), integer(0)}, builder.getType<ts::IntType>());
  Value always = builder.literal(builder.getBoolAttr(true));
  Values results = loop(trips, always, valuesOf(call.carried), [&](Value step, ValueRange carried) {
    Values inputs = carried;
    for (Value tensor : sliced)
      inputs.push_back(tensorCall("aten::select_copy.int", {tensor, integer(0), step}));
    inputs.append(operands);
    Values next = inlineGraph(*call.graphs.front(), inputs);
    for (auto [list, row] : llvm::zip_equal(lists, ArrayRef(next).drop_front(carried.size())))
      builder.call("aten::append.t", {list, row}, list.getType());
    next.truncate(carried.size());
    next.insert(next.begin(), always);
    return next;
  });
  for (Value list : lists)
    results.push_back(tensorCall("aten::stack", {list, integer(0)}));
  return results;
}

Value Translator::valueOf(const Argument &argument) {
  switch (argument.kind) {
  case Kind::None:
    return builder.literal(builder.getUnitAttr());
  case Kind::Bool:
    return builder.literal(builder.getBoolAttr(argument.integer));
  case Kind::Int:
    return builder.literal(builder.getI64IntegerAttr(argument.integer));
  case Kind::Float:
    return builder.literal(builder.getF64FloatAttr(argument.real));
  case Kind::Complex:
    return builder.complexNumber(argument.items[0].real, argument.items[1].real);
  case Kind::String:
    return builder.literal(builder.getStringAttr(argument.text));
  case Kind::Device:
    return builder.literal(builder.getStringAttr("cpu"));
  case Kind::List:
    return builder.list(valuesOf(argument.items));
  case Kind::Graph:
    // Only an operator that is refused anyway is given one here.
    return none();
  case Kind::Unsupported:
    return builder.unsupported(argument.text);
  case Kind::Tensor:
  case Kind::SymBool:
  case Kind::SymInt:
  case Kind::SymFloat:
    break;
  }
  if (Value value = frame->values.lookup(argument.text))
    return value;
  throwDamaged("'" + argument.text + "' is used before it is defined");
}

Values Translator::valuesOf(ArrayRef<Argument> arguments) {
  return llvm::map_to_vector(arguments, [&](const Argument &each) { return valueOf(each); });
}

void Translator::bind(const Argument &name, Value value) {
  if (name.isName())
    frame->values[name.text] = value;
  if (name.kind != Kind::List)
    return;
  auto unpack = ts::UnpackOp::create(builder, typesOf(name.items), value);
  for (auto [item, result] : llvm::zip_equal(name.items, unpack.getItems()))
    bind(item, result);
}

Type Translator::typeOf(const Argument &name) {
  if (name.kind == Kind::Tensor)
    return ts::TensorType::get(module.getContext());
  if (name.kind == Kind::Bool || name.kind == Kind::SymBool)
    return builder.getType<ts::BoolType>();
  if (name.kind == Kind::Int || name.kind == Kind::SymInt)
    return builder.getType<ts::IntType>();
  if (name.kind == Kind::Float || name.kind == Kind::SymFloat)
    return builder.getType<ts::FloatType>();
  return name.kind == Kind::List ? Type(builder.getType<ts::ListType>())
                                 : builder.getType<ts::AnyType>();
}

SmallVector<Type> Translator::typesOf(ArrayRef<Argument> names) {
  return llvm::map_to_vector(names, [&](const Argument &name) { return typeOf(name); });
}

} // namespace

OwningOpRef<ModuleOp> translate(const std::shared_ptr<Archive> &archive, const Signature &signature,
                                Location location) {
  OwningOpRef<ModuleOp> module = makeModule(location);
  Translator(archive, *module).translate(signature);
  return module;
}

} // namespace kiln::pt2
