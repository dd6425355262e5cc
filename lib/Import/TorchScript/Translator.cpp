#include "lib/Import/TorchScript/Translator.h"

#include "dialects/ts/Limits.h"
#include "dialects/ts/Support.h"
#include "dialects/ts/gradients/Autograd.h"
#include "lib/Import/TorchScript/ChangedAttributes.h"
#include "lib/Import/TorchScript/Extensions.h"
#include "lib/Import/TorchScript/Locations.h"
#include "lib/Import/TorchScript/Submodules.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
namespace jit = torch::jit;
namespace prim = c10::prim;
namespace aten = c10::aten;

namespace kiln {
namespace {

/// One inlined call.
struct Frame {
  using Map = llvm::DenseMap<const jit::Value *, Binding>;

  std::string modulePath;
  /// The line of the call.
  SourceLine caller;
  Map bindings;
};

std::optional<bool> constantBool(Value value) {
  auto constant = value.getDefiningOp<ts::ConstantOp>();
  auto attribute = constant ? dyn_cast<BoolAttr>(constant.getValue()) : nullptr;
  return attribute ? std::optional(attribute.getValue()) : std::nullopt;
}

/// For an overload that writes its results to `out=` tensors, the one that returns new ones
/// instead. A factory's is the overload itself, whose definition takes the dtype from that tensor.
std::optional<std::string> calleeWithoutOut(const c10::FunctionSchema &schema) {
  ArrayRef<c10::Argument> arguments = schema.arguments();
  auto isOut = [](const c10::Argument &argument) { return argument.is_out(); };
  size_t count = schema.returns().size();
  if (count == 0 || std::cmp_not_equal(llvm::count_if(arguments, isOut), count) || isAdded(schema))
    return std::nullopt;
  auto agree = [](const c10::Argument &a, const c10::Argument &b) {
    return a.name() == b.name() && *a.type() == *b.type();
  };
  for (const auto &other : jit::getAllOperatorsFor(c10::Symbol::fromQualString(schema.name())))
    if (llvm::equal(other->schema().arguments(), arguments.drop_back(count), agree))
      return c10::toString(other->schema().operator_name());
  std::string own = c10::toString(schema.operator_name());
  return ts::isSupported(own) ? std::optional(own) : std::nullopt;
}

class Translator {
public:
  Translator(const TorchModel &model, ModuleOp module)
      : model(model), module(module), parameters(model, module), builder(module, parameters),
        states(module, parameters, builder) {}

  void translate(ArrayRef<BoundMethod> methods);
  bool isTraced() const { return sawTrace; }

private:
  void define(const BoundMethod &method, func::FuncOp function);
  Binding callWithHooks(jit::Function &forward, Bindings arguments);
  Binding call(jit::Function &function, const Bindings &arguments);
  Bindings inlineGraph(jit::Graph &graph, const Bindings &arguments, std::string modulePath);
  Bindings block(jit::Block &block, const Bindings &arguments);
  void locate(const jit::Node &node);

  Bindings node(jit::Node &node, const Bindings &inputs);
  Bindings operation(jit::Node &node, const Bindings &inputs);
  Bindings opaque(jit::Node &node, StringRef callee, const Bindings &inputs);
  Bindings callMethod(jit::Node &node, const std::string &name, const Bindings &inputs);
  Bindings getAttribute(jit::Node &node, const Binding &owner, const std::string &name);
  Bindings setAttribute(jit::Node &node, const Bindings &inputs);
  Bindings enterOrExit(jit::Node &node, Bindings inputs);
  Bindings branch(jit::Node &node, const Binding &condition);
  Bindings loop(jit::Node &node, const Bindings &inputs);

  Value valueOf(const Binding &binding);
  SmallVector<Value> valuesOf(ArrayRef<Binding> bindings);
  SmallVector<Type> typesOf(c10::ArrayRef<jit::Value *> values);
  ValueRange unpack(Value sequence, c10::ArrayRef<c10::TypePtr> types);

  const TorchModel &model;
  ModuleOp module;
  Parameters parameters;
  ValueBuilder builder;
  ChangedAttributes states;
  llvm::DenseMap<const jit::Node *, SourceLine> lines;
  Frame *frame = nullptr;
  SourceLine line;
  size_t nesting = 0;
  bool sawTrace = false;
  /// The methods that call `torch.autograd.grad`. Only in those do `no_grad` and flags matter.
  llvm::StringSet<> differentiating;
  std::string methodName;
};

// An attribute is taken for a constant until a method is seen to change it. That can bring other
// branches to life, so the translation repeats until it finds no new state.
void Translator::translate(ArrayRef<BoundMethod> methods) {
  for (size_t known = -1; known != states.size() + differentiating.size();) {
    known = states.size() + differentiating.size();
    for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      function.erase();
    for (const BoundMethod &method : methods)
      define(method, builder.declareMethod(method.name, method.inputs));
  }
  module.walk([](Operation *op) {
    if (isa<ts::ConstantOp, ts::ReadOp>(op) && op->use_empty())
      op->erase();
  });
}

void Translator::define(const BoundMethod &method, func::FuncOp function) {
  methodName = method.name;
  builder.setInsertionPointToStart(function.addEntryBlock());
  Bindings arguments = {{.module = model.root()._ivalue().get()}};
  for (const Argument &argument : method.arguments)
    arguments.push_back({builder.argument(argument, function)});
  line = {};
  Value result = valueOf(method.name == "forward" ? callWithHooks(*method.function, arguments)
                                                  : call(*method.function, arguments));
  builder.returnFrom(function, result);
}

// A submodule's hooks are compiled into its caller, but the root's are run by `model(...)`.
Binding Translator::callWithHooks(jit::Function &forward, Bindings arguments) {
  Binding self = arguments.front();
  auto packed = [&] { return Binding{builder.tuple(valuesOf(ArrayRef(arguments).drop_front()))}; };
  auto resultType = [](jit::Function *hook) { return hook->getSchema().returns()[0].type(); };

  for (jit::Function *hook : self.module->type()->getForwardPreHooks()) {
    Binding result = call(*hook, {self, packed()});
    if (auto tuple = resultType(hook)->cast<c10::TupleType>()) {
      arguments = derived(unpack(result.value, tuple->elements()), result);
      arguments.insert(arguments.begin(), self);
    } else if (resultType(hook)->kind() != c10::TypeKind::NoneType) {
      arguments = {self, result};
    }
  }
  Binding output = call(forward, arguments);
  for (jit::Function *hook : self.module->type()->getForwardHooks()) {
    Binding result = call(*hook, {self, packed(), output});
    if (resultType(hook)->kind() != c10::TypeKind::NoneType)
      output = result;
  }
  return output;
}

Binding Translator::call(jit::Function &function, const Bindings &arguments) {
  function.ensure_defined();
  bool isOfModule = !arguments.empty() && arguments.front().module;
  return inlineGraph(*jit::toGraphFunction(function).graph(), arguments,
                     isOfModule ? parameters.pathOf(arguments.front().module) : frame->modulePath)
      .front();
}

Bindings Translator::inlineGraph(jit::Graph &graph, const Bindings &arguments,
                                 std::string modulePath) {
  Frame callee{std::move(modulePath), line, Frame::Map()};
  llvm::SaveAndRestore inCallee(frame, &callee);
  llvm::SaveAndRestore callerLine(line);
  return block(*graph.block(), arguments);
}

Bindings Translator::block(jit::Block &block, const Bindings &arguments) {
  llvm::SaveAndRestore deeper(nesting, nesting + 1);
  if (nesting > ts::kDeepestNesting)
    throw ImportError("calls and blocks nest deeper than the limit of " +
                          Twine(ts::kDeepestNesting),
                      builder.getLoc());
  auto bind = [&](c10::ArrayRef<jit::Value *> values, const Bindings &bindings) {
    if (values.size() != bindings.size())
      throw ImportError("expected " + Twine(values.size()) + " values here, but there are " +
                            Twine(bindings.size()),
                        builder.getLoc());
    for (auto [value, binding] : llvm::zip(values, bindings)) {
      frame->bindings[value] = binding;
      if (!isMutable(value->type()))
        frame->bindings[value].aliases.clear();
    }
  };
  auto lookUp = [&](c10::ArrayRef<jit::Value *> values) {
    return llvm::map_to_vector<4>(values, [&](jit::Value *v) { return frame->bindings.at(v); });
  };
  bind(block.inputs(), arguments);
  for (jit::Node *each : block.nodes()) {
    locate(*each);
    bind(each->outputs(), node(*each, lookUp(each->inputs())));
  }
  return lookUp(block.outputs());
}

// The user's own line is the most useful, even for a node in one of PyTorch's functions.
void Translator::locate(const jit::Node &node) {
  auto [entry, isNew] = lines.try_emplace(&node);
  if (isNew)
    entry->second = sourceLineOf(node, module.getContext());
  line = entry->second;
  sawTrace = sawTrace || line.isTraced;
  if (!line.location || (line.isInTorch && frame->caller.location && !frame->caller.isInTorch))
    line = frame->caller;
  Location location = line.location ? Location(line.location) : module.getLoc();
  if (node.hasAttribute(modulePathAttribute()))
    frame->modulePath = node.s(modulePathAttribute());
  if (!frame->modulePath.empty())
    location = NameLoc::get(builder.getStringAttr(frame->modulePath), location);
  builder.setLoc(location);
}

Bindings Translator::node(jit::Node &node, const Bindings &inputs) {
  auto outputType = [&] { return node.output()->type(); };
  switch (node.kind()) {
  case prim::Constant:
    if (outputType()->kind() == c10::TypeKind::FunctionType)
      return {Binding()};
    if (std::optional<c10::IValue> value = jit::toIValue(node.output()))
      return {value->isModule() ? Binding{.module = &value->toObjectRef()}
                                : Binding{builder.constant(*value)}};
    return opaque(node, "prim::Constant", inputs);
  case prim::Uninitialized:
    return {{ts::UninitializedOp::create(builder, typesOf(node.outputs()).front())}};
  case prim::ListConstruct:
    return derived(builder.list(valuesOf(inputs)), inputs);
  case prim::TupleConstruct:
    return derived(builder.tupleOf(valuesOf(inputs), outputType()->castRaw<c10::TupleType>()),
                   inputs);
  case prim::DictConstruct:
    return derived(builder.dict(valuesOf(inputs)), inputs);
  case prim::ListUnpack:
  case prim::TupleUnpack:
    return derived(
        ts::UnpackOp::create(builder, typesOf(node.outputs()), valueOf(inputs[0])).getItems(),
        inputs);
  case prim::EnumName:
  case prim::EnumValue: {
    ValueRange items = unpack(inputs[0].value, {c10::StringType::get(), outputType()});
    return {{items[node.kind() == prim::EnumName ? 0 : 1]}};
  }
  case prim::CreateObject:
    return {{builder.object(outputType()->expectRef<c10::ClassType>())}};
  case prim::GetAttr:
    return getAttribute(node, inputs[0], node.s(c10::attr::name));
  case prim::SetAttr:
    return setAttribute(node, inputs);
  case prim::ModuleContainerIndex:
    if (std::optional<c10::IValue> key = jit::toIValue(node.input(1)))
      return getAttribute(node, inputs[0], key->isString() ? key->toStringRef() : c10::str(*key));
    return opaque(node, "prim::ModuleContainerIndex", inputs);
  case prim::CallFunction:
    return {call(*node.input(0)->type()->expectRef<c10::FunctionType>().function(),
                 Bindings(inputs.begin() + 1, inputs.end()))};
  case prim::CallMethod:
    return callMethod(node, node.s(c10::attr::name), inputs);
  case prim::Enter:
  case prim::Exit:
    return enterOrExit(node, inputs);
  case prim::If:
    return branch(node, inputs[0]);
  case prim::Loop:
    return loop(node, inputs);
  // A future is its value: running the task at once is one of the valid orders.
  case prim::fork:
    return inlineGraph(*node.g(c10::attr::Subgraph), inputs, frame->modulePath);
  case aten::wait:
  case prim::unchecked_cast:
  case prim::unchecked_unwrap_optional:
    return inputs;
  case aten::__not__:
    if (std::optional<bool> known = constantBool(inputs[0].value))
      return {{builder.constant(!*known)}};
    return operation(node, inputs);
  // PyTorch's layers ask whether two tensors are one only to choose a quicker path.
  case aten::__is__:
  case aten::__isnot__:
    if (!lines.at(&node).isInTorch || !isMutable(node.input(1)->type()))
      return operation(node, inputs);
    return opaque(node, node.kind() == aten::__is__ ? "kiln::is_plainly" : "kiln::is_not_plainly",
                  inputs);
  case prim::isinstance: {
    Bindings arguments = inputs;
    for (const c10::TypePtr &type : node.tys(c10::attr::types))
      arguments.push_back({builder.constant(type->annotation_str())});
    return opaque(node, "prim::isinstance", arguments);
  }
  default:
    return operation(node, inputs);
  }
}

Bindings Translator::operation(jit::Node &node, const Bindings &inputs) {
  const c10::FunctionSchema *schema = node.maybeSchema();
  if (!schema)
    return opaque(node, node.kind().toQualString(), inputs);
  std::string callee = c10::toString(schema->operator_name());
  if (callee == ts::kGrad)
    differentiating.insert(methodName);
  if (schema->overload_name() == "enum") {
    auto nameOf = [&](const Binding &member) {
      return Binding{unpack(member.value, {c10::StringType::get(), c10::AnyType::get()})[0]};
    };
    return opaque(node, schema->name() + ".str", llvm::map_to_vector<4>(inputs, nameOf));
  }

  for (auto [input, formal] : llvm::zip(inputs, schema->arguments())) {
    if (const c10::AliasInfo *alias = formal.alias_info(); alias && alias->isWrite())
      states.noteWrite(input,
                       formal.type()->kind() == c10::TypeKind::TensorType || isAdded(*schema));
    else if (alias && alias->isWildcardAfter() && schema->is_mutable())
      states.noteEscape(input);
  }
  if (std::optional<std::string> plain = calleeWithoutOut(*schema)) {
    size_t first = inputs.size() - node.outputs().size();
    Bindings results = opaque(
        node, *plain, *plain == callee ? inputs : Bindings(inputs.begin(), inputs.begin() + first));
    for (auto [result, out] : llvm::zip_equal(results, llvm::drop_begin(inputs, first)))
      result =
          derived(builder.call("kiln::assign_", {out.value, result.value}, result.value.getType()),
                  out)
              .front();
    return results;
  }
  if (onlyLooksInPlace(*schema))
    return opaque(node, callee + ".with_other_writes", inputs);
  // A trace records `torch.tensor(...)` as a conversion of a constant, and pools equal constants.
  if (callee == "aten::to.device" && node.input(0)->node()->kind() == prim::Constant) {
    Bindings copying = inputs;
    copying[4] = {builder.constant(true)};
    return opaque(node, callee, copying);
  }
  Bindings results = opaque(node, callee, inputs);
  for (auto [result, output, formal] : llvm::zip(results, node.outputs(), schema->returns()))
    if (!formal.alias_info() && formal.type()->kind() != c10::TypeKind::AnyType &&
        llvm::none_of(output->type()->containedTypes(), isMutable))
      result.aliases.clear();
  return results;
}

Bindings Translator::opaque(jit::Node &node, StringRef callee, const Bindings &inputs) {
  auto op = ts::OperatorOp::create(builder, typesOf(node.outputs()), callee, valuesOf(inputs));
  return derived(op.getResults(), inputs);
}

Bindings Translator::callMethod(jit::Node &node, const std::string &name, const Bindings &inputs) {
  // Behind an interface, only a module's class is known.
  c10::ClassTypePtr type =
      inputs[0].module ? inputs[0].module->type() : node.input(0)->type()->cast<c10::ClassType>();
  if (!type || (type->is_module() && !inputs[0].module))
    return opaque(node, "prim::CallMethod.on_a_module_chosen_at_run_time", inputs);
  jit::Function *method = type->findMethod(name);
  if (!method)
    method = type->findHook(name);
  if (!method || !method->isGraphFunction())
    return opaque(node, type->name()->name() + "::" + name, inputs);
  return {call(*method, inputs)};
}

Bindings Translator::getAttribute(jit::Node &node, const Binding &owner, const std::string &name) {
  Type type = typesOf(node.outputs()).front();
  if (!owner.module && node.input(0)->type()->is_module())
    return opaque(node, "prim::GetAttr.of_a_module_chosen_at_run_time", {owner});
  if (!owner.module)
    return derived(ts::GetAttrOp::create(builder, type, owner.value, name).getResult(), owner);

  Slot slot{owner.module, owner.module->type()->getAttributeSlot(name)};
  const c10::IValue &saved = owner.module->getSlot(slot.second);
  Binding result;
  if (ts::StateOp state = states.find(slot))
    result.value = ts::GetStateOp::create(builder, type, state.getSymName());
  else if (saved.isModule())
    return {{.module = &saved.toObjectRef()}};
  else
    result.value = builder.attribute(slot);
  if (auto read = result.value.getDefiningOp<ts::ReadOp>();
      read && differentiating.contains(methodName) && saved.toTensor().requires_grad())
    read->setAttr(ts::kRequiresGrad, builder.getUnitAttr());
  if (!saved.isTensor() ||
      (!whyUnsupported(saved.toTensor()) && parameters.overlapsAnother(saved.toTensor())))
    result.aliases.push_back(slot);
  return {result};
}

Bindings Translator::setAttribute(jit::Node &node, const Bindings &inputs) {
  const std::string &name = node.s(c10::attr::name);
  const c10::ivalue::Object *owner = inputs[0].module;
  if (inputs[1].module || (!owner && node.input(0)->type()->is_module()))
    return opaque(node, "prim::SetAttr.with_a_module_chosen_at_run_time", inputs);
  states.noteEscape(inputs[1]);
  if (!owner) {
    states.noteWrite(inputs[0], /*isTensor=*/false);
    ts::SetAttrOp::create(builder, inputs[0].value, name, inputs[1].value);
    return {};
  }
  Slot slot{owner, owner->type()->getAttributeSlot(name)};
  ts::SetStateOp::create(builder, states.declare(slot).getSymName(), inputs[1].value);
  return {};
}

Bindings Translator::enterOrExit(jit::Node &node, Bindings inputs) {
  // LibTorch gives autocast its meaning in a later pass, so its methods do nothing.
  std::string type = node.input(0)->type()->annotation_str();
  if (StringRef(type).ends_with(".autocast"))
    return opaque(node, "amp::autocast", inputs);
  if (StringRef(type).contains(".torch.autograd.grad_mode.") &&
      !differentiating.contains(methodName))
    return Bindings(node.outputs().size(), {builder.constant(c10::IValue())});
  if (node.kind() == prim::Enter)
    return callMethod(node, "__enter__", inputs);
  inputs.append(3, {builder.constant(c10::IValue())});
  return callMethod(node, "__exit__", inputs);
}

Bindings Translator::branch(jit::Node &node, const Binding &condition) {
  // What only training would change must not count as state.
  if (std::optional<bool> known = constantBool(condition.value))
    return block(*node.blocks()[*known ? 0 : 1], {});

  auto op = ts::IfOp::create(builder, typesOf(node.outputs()), condition.value);
  Bindings results = derived(op.getResults(), {});
  OpBuilder::InsertionGuard guard(builder);
  for (auto [source, region] : llvm::zip(node.blocks(), op->getRegions())) {
    builder.createBlock(&region);
    Bindings yielded = block(*source, {});
    ts::YieldOp::create(builder, valuesOf(yielded));
    for (auto [result, value] : llvm::zip(results, yielded))
      addAliases(result, value);
  }
  return results;
}

Bindings Translator::loop(jit::Node &node, const Bindings &inputs) {
  SmallVector<Value> operands = valuesOf(inputs);
  auto op = ts::LoopOp::create(builder, typesOf(node.outputs()), operands[0], operands[1],
                               ValueRange(operands).drop_front(2));
  jit::Block &source = *node.blocks()[0];
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&op.getBody(), {}, typesOf(source.inputs()),
                                    SmallVector<Location>(source.inputs().size(), op.getLoc()));
  Bindings arguments = derived(body->getArguments(), {});
  for (auto [argument, input] : llvm::zip(llvm::drop_begin(arguments), llvm::drop_begin(inputs, 2)))
    addAliases(argument, input);
  Bindings yielded = block(source, arguments);
  ts::YieldOp::create(builder, valuesOf(yielded));

  Bindings results = derived(op.getResults(), {});
  for (auto [result, argument, next] :
       llvm::zip(results, llvm::drop_begin(arguments), llvm::drop_begin(yielded))) {
    addAliases(result, argument);
    addAliases(result, next);
    // The body was translated without knowing that its argument can be this.
    if (result.aliases.size() != argument.aliases.size())
      states.noteEscape(next);
  }
  return results;
}

Value Translator::valueOf(const Binding &binding) {
  if (binding.module)
    return builder.object(*binding.module->type());
  if (!binding.value)
    return builder.call("constant::Function", {}, builder.getType<ts::AnyType>());
  return binding.value;
}

SmallVector<Value> Translator::valuesOf(ArrayRef<Binding> bindings) {
  return llvm::map_to_vector<4>(bindings, [&](const Binding &binding) { return valueOf(binding); });
}

SmallVector<Type> Translator::typesOf(c10::ArrayRef<jit::Value *> values) {
  return llvm::map_to_vector<4>(
      values, [&](jit::Value *value) { return convertType(value->type(), module.getContext()); });
}

ValueRange Translator::unpack(Value sequence, c10::ArrayRef<c10::TypePtr> types) {
  SmallVector<Type> converted;
  for (const c10::TypePtr &type : types)
    converted.push_back(convertType(type, module.getContext()));
  return ts::UnpackOp::create(builder, converted, sequence).getItems();
}

} // namespace

Translation translate(const TorchModel &model, ArrayRef<BoundMethod> methods, Location location) {
  OwningOpRef<ModuleOp> module = makeModule(location);
  Translator translator(model, *module);
  translator.translate(methods);
  return {std::move(module), translator.isTraced()};
}

} // namespace kiln
