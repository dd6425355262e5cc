#include "lib/Import/Reference.h"

#include "lib/Import/ModuleOptions.h"
#include "lib/Import/Schema.h"
#include "lib/Import/Submodules.h"
#include "lib/Import/Translator.h"

#include "llvm/Support/MemoryBuffer.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/DefaultDtype.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/print_handler.h>

namespace jit = torch::jit;
namespace prim = c10::prim;

namespace kiln {
namespace {

/// The model may keep what it is given, so only a copy is safe.
at::Tensor copyOf(const runtime::TensorView &view, DType dtype) {
  return at::from_blob(const_cast<void *>(view.data), view.shape, toScalarType(dtype)).clone();
}

at::Tensor nudged(const at::Tensor &tensor, int direction) {
  if (direction == 0 || !tensor.is_floating_point())
    return tensor;
  c10::ScalarType type = tensor.scalar_type();
  double reach = type == c10::kBFloat16 ? 0x1p-7 : type == c10::kHalf ? 0x1p-10 : 0x1p-17;
  at::Tensor noise = at::rand(tensor.sizes(), at::detail::createCPUGenerator(), c10::kDouble);
  return tensor.mul(noise.sub_(0.5).mul_(2 * reach * direction).add_(1)).to(type);
}

/// A search would repeat each warning many times, for inputs that the user never gave.
struct IgnoreWarnings : c10::WarningHandler {
  void process(const c10::Warning &) override {}
};

using NodeTest = llvm::function_ref<bool(const jit::Node *)>;

bool contains(const jit::Block *block, NodeTest test) {
  return llvm::any_of(block->nodes(), [&](const jit::Node *node) {
    return test(node) ||
           llvm::any_of(node->blocks(), [&](const jit::Block *x) { return contains(x, test); });
  });
}

bool contains(const BoundMethod &method, NodeTest test) {
  return contains(jit::toGraphFunction(*method.function).optimized_graph()->block(), test);
}

bool readsValues(const jit::Node *node) {
  namespace aten = c10::aten;
  return llvm::is_contained({aten::Bool, aten::Int, aten::Float, aten::item, aten::FloatImplicit,
                             aten::ScalarImplicit, aten::allclose, aten::equal},
                            node->kind()) &&
         node->input(0)->type()->cast<c10::TensorType>();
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

} // namespace

struct Reference::Loaded {
  TorchModel model;
  std::vector<BoundMethod> methods;
  ImportOptions options;
  mlir::MLIRContext &context;
  int nudge = 0;
};

Reference::Reference(llvm::StringRef path, const ImportOptions &options,
                     mlir::MLIRContext &context) {
  auto contents = llvm::MemoryBuffer::getFile(path);
  std::optional<ModelFormat> format;
  if (contents)
    format = llvm::expectedToOptional(identifyModel((*contents)->getBuffer()));
  if (!format || *format == ModelFormat::IR)
    throw ImportError("LibTorch needs the TorchScript file, which '" + path + "' is not");
  loaded.reset(new Loaded{{path, *format}, {}, options, context});
  // The import has given these warnings already.
  mlir::ScopedDiagnosticHandler quiet(&context, [](mlir::Diagnostic &) { return mlir::success(); });
  loaded->methods = bindMethods(loaded->model, options, context);
  jit::Module(loaded->model.root()).eval();
  jit::setPrintHandler([](const std::string &) {});
  // Otherwise threads race where indices repeat.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

Reference::~Reference() = default;

void Reference::run(size_t index, llvm::ArrayRef<runtime::TensorView> inputs,
                    llvm::function_ref<void(const runtime::TensorView &)> receive) {
  const BoundMethod &method = loaded->methods[index];
  at::NoGradGuard noGradients;
  jit::GraphOptimizerEnabledGuard asWritten(false);
  c10::set_default_dtype(
      c10::scalarTypeToTypeMeta(toScalarType(loaded->options.defaultDType.value_or(DType::F32))));
  IgnoreWarnings ignore;
  c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  std::vector<at::Tensor> results, given;
  try {
    std::vector<c10::IValue> values, arguments;
    for (auto [input, view] : llvm::zip_equal(method.inputs, inputs)) {
      at::Tensor tensor = nudged(copyOf(view, input.dtype), loaded->nudge);
      values.push_back(input.scalarKind.empty() ? c10::IValue(tensor) : tensor.item());
      // An alias sees a write to the elements, but not a change of shape.
      given.push_back(tensor.alias());
    }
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
  for (const at::Tensor &result : llvm::concat<at::Tensor>(results, given)) {
    at::Tensor dense = result.contiguous();
    std::optional<DType> dtype = toDType(dense.scalar_type());
    if (!dtype)
      throw ImportError("an output has a dtype that Kiln lacks");
    receive({static_cast<manifest::DType>(*dtype), dense.sizes().vec(), dense.const_data_ptr()});
  }
}

bool Reference::hasTracedScalars(size_t method) const {
  return contains(loaded->methods[method], [](const jit::Node *node) {
    return node->kind() == prim::NumToTensor ||
           (node->kind() == prim::Constant && node->hasAttribute(c10::attr::value) &&
            node->kindOf(c10::attr::value) == jit::AttributeKind::t &&
            node->t(c10::attr::value).dim() == 0);
  });
}

bool Reference::breaksTies(size_t method) const {
  return contains(loaded->methods[method], [](const jit::Node *node) {
    namespace aten = c10::aten;
    return llvm::is_contained({aten::topk, aten::kthvalue, aten::median, aten::mode}, node->kind());
  });
}

bool Reference::loopsOnValues(size_t method) const {
  return contains(loaded->methods[method], [](const jit::Node *node) {
    return node->kind() == prim::Loop && jit::constant_as<int64_t>(node->input(0)) == INT64_MAX &&
           contains(node->blocks().front(), readsValues);
  });
}

void Reference::nudge(int direction) {
  at::NoGradGuard noGradients;
  loaded->nudge = direction;
  for (const at::Tensor &parameter : loaded->model.root().parameters())
    parameter.set_data(nudged(parameter, direction));
}

std::vector<std::string> Reference::exposeSubmodules(size_t method) {
  return returnResultsOfSubmodules(*loaded->methods[method].function);
}

mlir::OwningOpRef<mlir::ModuleOp> Reference::import() const {
  mlir::MLIRContext *context = &loaded->context;
  auto module = translate(loaded->model, loaded->methods, mlir::UnknownLoc::get(context)).module;
  throwIf(recordOptions(*module, loaded->options));
  return module;
}

} // namespace kiln
