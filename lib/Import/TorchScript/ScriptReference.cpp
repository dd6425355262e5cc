// Runs a TorchScript file in LibTorch.

#include "dialects/ts/gradients/Autograd.h"
#include "lib/Import/ModuleOptions.h"
#include "lib/Import/TorchScript/References.h"
#include "lib/Import/TorchScript/Schema.h"
#include "lib/Import/TorchScript/Submodules.h"
#include "lib/Import/TorchScript/Translator.h"

#include <torch/csrc/jit/passes/inliner.h>

namespace jit = torch::jit;
namespace prim = c10::prim;

namespace kiln {
namespace {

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

bool takesGradients(const BoundMethod &method) {
  std::shared_ptr<jit::Graph> graph = jit::toGraphFunction(*method.function).graph()->copy();
  jit::Inline(*graph);
  return contains(graph->block(),
                  [](const jit::Node *node) { return node->kind().toQualString() == ts::kGrad; });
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
    size_t slot = fieldsOf(type) ? index : type->containedTypeSize() - 1;
    items.push_back(assemble(item, type->containedType(slot), inputs));
  }
  if (argument.kind == Argument::Kind::Tuple)
    return c10::ivalue::Tuple::createNamed(items, type->expect<c10::TupleType>());
  if (argument.kind == Argument::Kind::Object) {
    auto object = c10::ivalue::Object::create(argument.classType, items.size());
    for (auto [index, item] : llvm::enumerate(items))
      object->setSlot(index, item);
    return object;
  }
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

class ScriptReference : public TorchReference {
public:
  ScriptReference(TorchModel loaded, const ImportOptions &options, mlir::MLIRContext &context)
      : model(std::move(loaded)), methods(bindMethods(model, options, context)), given(options),
        context(context) {
    jit::Module(model.root()).eval();
    for (const BoundMethod &method : methods)
      takeGradients.push_back(takesGradients(method));
  }

  bool hasTracedScalars(size_t method) const override {
    return contains(methods[method], [](const jit::Node *node) {
      return node->kind() == prim::NumToTensor ||
             (node->kind() == prim::Constant && node->hasAttribute(c10::attr::value) &&
              node->kindOf(c10::attr::value) == jit::AttributeKind::t &&
              node->t(c10::attr::value).dim() == 0);
    });
  }

  bool breaksTies(size_t method) const override {
    return contains(methods[method], [](const jit::Node *node) {
      namespace aten = c10::aten;
      return llvm::is_contained({aten::topk, aten::kthvalue, aten::median, aten::mode},
                                node->kind());
    });
  }

  bool loopsOnValues(size_t method) const override {
    return contains(methods[method], [](const jit::Node *node) {
      return node->kind() == prim::Loop && jit::constant_as<int64_t>(node->input(0)) == INT64_MAX &&
             contains(node->blocks().front(), readsValues);
    });
  }

  std::vector<std::string> exposeSubmodules(size_t method) override {
    return returnResultsOfSubmodules(*methods[method].function);
  }

  mlir::OwningOpRef<mlir::ModuleOp> import() const override {
    auto module = translate(model, methods, mlir::UnknownLoc::get(&context)).module;
    throwIf(recordOptions(*module, given));
    return module;
  }

private:
  const ImportOptions &options() const override { return given; }
  llvm::ArrayRef<BoundInput> inputsOf(size_t method) const override {
    return methods[method].inputs;
  }

  c10::IValue call(size_t index, llvm::ArrayRef<c10::IValue> inputs) override {
    const BoundMethod &method = methods[index];
    std::vector<c10::IValue> arguments;
    for (auto [argument, formal] : llvm::zip(method.arguments, parametersOf(*method.function)))
      arguments.push_back(assemble(argument, formal.type(), inputs));
    at::AutoGradMode gradients(takeGradients[index]);
    jit::Module root = model.root();
    return method.name == "forward" ? root(arguments) : root.get_method(method.name)(arguments);
  }

  std::vector<at::Tensor> parameters() const override {
    std::vector<at::Tensor> all;
    for (const at::Tensor &parameter : model.root().parameters())
      all.push_back(parameter);
    return all;
  }

  TorchModel model;
  std::vector<BoundMethod> methods;
  /// For each method. The others run under `no_grad`.
  std::vector<bool> takeGradients;
  ImportOptions given;
  mlir::MLIRContext &context;
};

} // namespace

std::unique_ptr<Reference> referenceToScript(TorchModel model, const ImportOptions &options,
                                             mlir::MLIRContext &context) {
  return std::make_unique<ScriptReference>(std::move(model), options, context);
}

} // namespace kiln
