#include "lib/Import/Reference.h"

#include "dialects/ts/Ops.h"
#include "lib/Import/Translator.h"

#include "llvm/Support/MemoryBuffer.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/DefaultDtype.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/graph_iterator.h>

namespace jit = torch::jit;
namespace prim = c10::prim;

namespace kiln {
namespace {

c10::ScalarType toScalarType(DType dtype) {
  auto type = c10::kByte;
  while (toDType(type) != dtype)
    type = c10::ScalarType(static_cast<int>(type) + 1);
  return type;
}

c10::IValue toInput(const BoundInput &input, const runtime::TensorView &view) {
  at::Tensor tensor =
      at::from_blob(const_cast<void *>(view.data), view.shape, toScalarType(input.dtype));
  // The model may keep what it is given, so only a copy is safe.
  return input.scalarKind.empty() ? c10::IValue(tensor.clone()) : c10::IValue(tensor.item());
}

c10::IValue assemble(const Argument &argument, c10::TypePtr type,
                     llvm::ArrayRef<c10::IValue> inputs) {
  if (argument.kind == Argument::Kind::Input)
    return inputs[argument.input];
  if (argument.kind == Argument::Kind::Constant)
    return argument.constant;
  if (auto optional = type->cast<c10::OptionalType>())
    type = optional->getElementType();
  std::vector<c10::IValue> items;
  for (auto [index, item] : llvm::enumerate(argument.items)) {
    size_t slot = argument.kind == Argument::Kind::Tuple ? index : type->containedTypeSize() - 1;
    items.push_back(assemble(item, type->containedType(slot), inputs));
  }
  if (argument.kind == Argument::Kind::Tuple)
    return c10::ivalue::Tuple::createNamed(items, type->expect<c10::TupleType>());
  if (argument.kind == Argument::Kind::List) {
    c10::impl::GenericList list(type->containedType(0));
    for (const c10::IValue &item : items)
      list.push_back(item);
    return list;
  }
  c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
  for (auto [key, item] : llvm::zip_equal(argument.keys, items))
    dict.insert(key, item);
  return dict;
}

void flatten(const c10::IValue &value, std::vector<at::Tensor> &leaves) {
  if (value.isTensor())
    leaves.push_back(value.toTensor());
  else if (value.isScalar())
    leaves.push_back(at::scalar_tensor(value.toScalar(), value.toScalar().type()));
  else if (value.isTuple())
    for (const c10::IValue &item : value.toTupleRef().elements())
      flatten(item, leaves);
  else if (value.isList())
    for (const c10::IValue &item : value.toListRef())
      flatten(item, leaves);
  else if (value.isGenericDict())
    for (const auto &entry : value.toGenericDict())
      flatten(entry.value(), leaves);
}

/// Inlines the calls of submodules, as far as that shows further ones, and copies their results.
class Exposer {
public:
  explicit Exposer(jit::Graph &graph) : graph(graph) {}

  std::vector<std::string> run() {
    visit(graph.param_node(), graph.return_node());
    std::vector<jit::Value *> results;
    std::vector<std::string> paths;
    for (jit::Node *node : graph.nodes())
      if (copies.contains(node)) {
        results.push_back(node->output());
        paths.push_back(copies[node]);
      }
    graph.eraseOutput(0);
    graph.registerOutput(graph.appendNode(graph.createTuple(results))->output());
    graph.setInsertPoint(graph.return_node());
    return paths;
  }

private:
  /// Empty for the root, and nothing for what is not simply an attribute.
  std::optional<std::string> pathOf(jit::Value *module) const {
    if (module == graph.inputs().front())
      return "";
    jit::Node *node = module->node();
    auto owner = node->kind() == prim::GetAttr ? pathOf(node->input()) : std::nullopt;
    if (!owner)
      return std::nullopt;
    return *owner + (owner->empty() ? "" : ".") + node->s(c10::attr::name);
  }

  /// Visits the nodes between two others.
  void visit(jit::Node *before, jit::Node *end) {
    std::vector<jit::Node *> calls;
    for (jit::Node *node = before->next(); node != end; node = node->next())
      if (node->kind() == prim::CallMethod && node->input(0)->type()->is_module())
        calls.push_back(node);
    for (jit::Node *call : calls)
      visitCall(call);
  }

  void visitCall(jit::Node *call) {
    std::optional<std::string> path = pathOf(call->input(0));
    auto type = call->input(0)->type()->expect<c10::ClassType>();
    jit::Function *method = type->findMethod(call->s(c10::attr::name));
    if (!path || !method || !method->isGraphFunction())
      return;
    jit::Node *before = call->prev();
    jit::Node *after = call->next();
    jit::GraphFunction &callee = jit::toGraphFunction(*method);
    bool hasCalls = llvm::any_of(callee.graph()->nodes(),
                                 [](jit::Node *node) { return node->kind() == prim::CallMethod; });
    if (!path->empty())
      copy(call->output(), *path, after);
    if (!hasCalls)
      return;
    graph.setInsertPoint(call);
    call->output()->replaceAllUsesWith(
        jit::insertGraph(graph, *callee.graph(), call->inputs()).front());
    graph.setInsertPoint(after);
    call->destroy();
    visit(before, after);
  }

  void copy(jit::Value *value, const std::string &path, jit::Node *place) {
    if (value->type()->cast<c10::TupleType>()) {
      for (jit::Value *item : graph.createTupleUnpack(value)->insertBefore(place)->outputs())
        copy(item, path, place);
    } else if (value->type()->cast<c10::TensorType>()) {
      graph.setInsertPoint(place);
      copies[graph.insert(c10::aten::clone, {value})->node()] = path;
    }
  }

  jit::Graph &graph;
  std::map<jit::Node *, std::string> copies;
};

} // namespace

struct Reference::Loaded {
  TorchModel model;
  std::vector<BoundMethod> methods;
  std::optional<DType> defaultDType;
  mlir::MLIRContext &context;
};

Reference::Reference(llvm::StringRef path, const ImportOptions &options,
                     mlir::MLIRContext &context) {
  auto contents = llvm::MemoryBuffer::getFile(path);
  std::optional<ModelFormat> format;
  if (contents)
    format = llvm::expectedToOptional(identifyModel((*contents)->getBuffer()));
  if (!format || *format == ModelFormat::IR)
    throw ImportError("LibTorch needs the TorchScript file, which '" + path + "' is not");
  loaded.reset(new Loaded{{path, *format}, {}, options.defaultDType, context});
  // The import has given these warnings already.
  mlir::ScopedDiagnosticHandler quiet(&context, [](mlir::Diagnostic &) { return mlir::success(); });
  loaded->methods = bindMethods(loaded->model, options, context);
  jit::Module(loaded->model.root()).eval();
}

Reference::~Reference() = default;

void Reference::run(size_t index, llvm::ArrayRef<runtime::TensorView> inputs,
                    llvm::function_ref<void(const runtime::TensorView &)> receive) {
  const BoundMethod &method = loaded->methods[index];
  at::NoGradGuard noGradients;
  jit::GraphOptimizerEnabledGuard asWritten(false);
  c10::set_default_dtype(
      c10::scalarTypeToTypeMeta(toScalarType(loaded->defaultDType.value_or(DType::F32))));
  std::vector<at::Tensor> results;
  try {
    std::vector<c10::IValue> values, arguments;
    for (auto [input, view] : llvm::zip_equal(method.inputs, inputs))
      values.push_back(toInput(input, view));
    for (auto [argument, formal] : llvm::zip(method.arguments, parametersOf(*method.function)))
      arguments.push_back(assemble(argument, formal.type(), values));
    jit::Module root = loaded->model.root();
    flatten(method.name == "forward" ? root(arguments) : root.get_method(method.name)(arguments),
            results);
  } catch (const std::exception &error) {
    std::string message = messageOf(error);
    // The cause follows a long traceback.
    llvm::StringRef text = llvm::StringRef(message).rtrim();
    throw ImportError(text.contains('\n') ? text.rsplit('\n').second : text);
  }
  for (const at::Tensor &result : results) {
    at::Tensor dense = result.contiguous();
    std::optional<DType> dtype = toDType(dense.scalar_type());
    if (!dtype)
      throw ImportError("an output has a dtype that Kiln lacks");
    receive({static_cast<manifest::DType>(*dtype), dense.sizes().vec(), dense.const_data_ptr()});
  }
}

bool Reference::hasTracedScalars(size_t method) const {
  std::shared_ptr<jit::Graph> graph =
      jit::toGraphFunction(*loaded->methods[method].function).optimized_graph();
  jit::DepthFirstGraphNodeIterator nodes(graph);
  while (jit::Node *node = nodes.next())
    if (node->kind() == prim::NumToTensor ||
        (node->kind() == prim::Constant && node->hasAttribute(c10::attr::value) &&
         node->kindOf(c10::attr::value) == jit::AttributeKind::t &&
         node->t(c10::attr::value).dim() == 0))
      return true;
  return false;
}

std::vector<std::string> Reference::exposeSubmodules(size_t method) {
  jit::GraphFunction &function = jit::toGraphFunction(*loaded->methods[method].function);
  jit::Graph &graph = *function.graph();
  std::vector<std::string> paths = Exposer(graph).run();
  function.setSchema(
      function.getSchema().cloneWithReturns({c10::Argument("", graph.outputs()[0]->type())}));
  return paths;
}

mlir::OwningOpRef<mlir::ModuleOp> Reference::import() const {
  mlir::MLIRContext *context = &loaded->context;
  auto module = translate(loaded->model, loaded->methods, mlir::UnknownLoc::get(context)).module;
  if (loaded->defaultDType)
    (*module)->setAttr(ts::kDefaultDType,
                       mlir::StringAttr::get(context, nameOf(*loaded->defaultDType)));
  return module;
}

} // namespace kiln
