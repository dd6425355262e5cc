#include "dialects/kiln/Signature.h"
#include "dialects/ts/Limits.h"
#include "dialects/ts/QuantizedTensors.h"
#include "dialects/ts/expansion/Complex.h"
#include "passes/frontend/Passes.h"
#include "passes/frontend/Stages.h"
#include "passes/frontend/inference/Draws.h"
#include "passes/frontend/inference/RowLists.h"
#include "passes/frontend/inference/State.h"

using namespace mlir;

namespace kiln::ts {

#define GEN_PASS_DEF_INFERTYPESPASS
#include "passes/frontend/Passes.h.inc"

namespace {

using Kind = Datum::Kind;

/// How often the methods are evaluated before the types of the state must have settled.
constexpr int kMostRounds = 24;

/// Flattens what a method returns.
class Outputs {
public:
  explicit Outputs(Evaluator &evaluator) : evaluator(evaluator), builder(evaluator.builder) {}

  /// Appends the leaves of a value, and returns how they nest.
  Attribute add(const Datum &given) {
    Datum datum = evaluator.narrow(given);
    if (isComplex(datum))
      unsupported("returning " + datum.describe() + "; return torch.view_as_real of it");
    switch (datum.kind()) {
    case Kind::None:
    case Kind::Unknown:
      return builder.getStringAttr("none");
    case Kind::Tensor:
      values.push_back(datum.tensor().identity());
      return builder.getStringAttr("tensor");
    case Kind::Boxed:
    case Kind::Scalar:
      values.push_back(builder.tensor(datum.scalar(), datum.scalar().dtype()));
      return builder.getStringAttr(datum.is(Kind::Boxed) ? "tensor" : datum.scalar().typeName());
    case Kind::Tuple:
      return node("tuple", datum.parts(),
                  llvm::map_to_vector(datum.fields(), [&](const std::string &field) -> Attribute {
                    return builder.getStringAttr(field);
                  }));
    case Kind::Object:
      return add(datum.cell()->contents);
    case Kind::List:
      return addList(evaluator.narrow(datum.cell()->contents));
    case Kind::Dict:
      return addDict(itemsOf(datum));
    case Kind::Choice:
      unsupported("returning " + datum.describe() +
                  "; if a named size decides it, bound that size with --dim");
    default:
      unsupported("returning " + datum.describe());
    }
  }

  SmallVector<Value> values;

private:
  std::vector<Datum> itemsOf(const Datum &dict) {
    Datum contents = evaluator.narrow(dict.cell()->contents);
    if (!contents.is(Kind::Tuple) && !contents.is(Kind::Unknown))
      unsupported("returning a dict whose length is known only at run time");
    return contents.parts();
  }

  Attribute addList(const Datum &contents) {
    if (contents.is(Kind::Tuple) || contents.is(Kind::Unknown))
      return node("list", contents.parts(), {});
    if (!contents.is(Kind::Rows))
      unsupported("returning a list whose length is known only at run time, unless its items are "
                  "numbers, or tensors of one rank and dtype");
    std::vector<Datum> parts = {Datum::itself(contents.tensor())};
    if (!contents.itemKind())
      parts.push_back(extentsOf(evaluator, contents));
    return node("padded_list", parts, {});
  }

  Attribute addDict(ArrayRef<Datum> entries) {
    SmallVector<Attribute> keys;
    std::vector<Datum> items;
    for (; !entries.empty(); entries = entries.drop_front(2)) {
      Datum key = evaluator.narrow(entries[0]);
      if (key.is(Kind::Text) && key.text().exact && key.text().values.empty())
        keys.push_back(builder.getStringAttr(key.text().characters));
      else if (key.is(Kind::Scalar) && !key.scalar().isFloat() && key.scalar().constant())
        keys.push_back(builder.getI64IntegerAttr(key.scalar().toInt().constantTerm()));
      else
        unsupported("returning a dict whose keys are not fixed strings or ints");
      items.push_back(entries[1]);
    }
    return node("dict", items, keys);
  }

  Attribute node(StringRef kind, ArrayRef<Datum> items, ArrayRef<Attribute> keys) {
    NamedAttrList node;
    node.set("kind", builder.getStringAttr(kind));
    node.set("items", builder.getArrayAttr(llvm::map_to_vector(
                          items, [&](const Datum &item) { return add(item); })));
    if (!keys.empty())
      node.set("keys", builder.getArrayAttr(keys));
    return node.getDictionary(builder.getContext());
  }

  Evaluator &evaluator;
  CallBuilder &builder;
};

/// What evaluating a method gave.
struct Outcome {
  std::unique_ptr<Block> body = std::make_unique<Block>();
  Attribute nesting;
  std::optional<Failure> failure;
};

Outcome evaluate(func::FuncOp method, ModelState &state, Setting &setting) {
  Outcome outcome;
  for (BlockArgument input : method.getArguments())
    outcome.body->addArgument(input.getType(), input.getLoc());
  Evaluator evaluator(setting, *outcome.body, method.getLoc());
  evaluator.startAutograd(method);
  Operation *end = method.front().getTerminator();
  try {
    ModelState::Loaded loaded = state.load(method, evaluator);
    std::vector<Datum> results =
        evaluator.evaluate(method.front(), datumsOf(outcome.body->getArguments()));
    evaluator.builder.setLoc(end->getLoc());
    Outputs outputs(evaluator);
    outcome.nesting = outputs.add(results.size() == 1 ? results.front() : Datum::tuple(results));
    if (!setting.report.hasErrors())
      state.store(loaded, evaluator);
    func::ReturnOp::create(evaluator.builder, outputs.values);
  } catch (const Failure &failure) {
    outcome.failure = failure;
  } catch (const Refusal &refusal) {
    setting.report.unsupported(refusal.str(), end);
  }
  return outcome;
}

Setting settingOf(ModuleOp module) {
  Setting setting{defaultDTypeOf(module)};
  if (auto bounds = module->getAttrOfType<DictionaryAttr>(signature::kBounds))
    for (NamedAttribute bound : bounds)
      if (auto range = dyn_cast<DenseI64ArrayAttr>(bound.getValue()); range && range.size() == 2)
        setting.facts.ranges.bound(bound.getName(), range[0], range[1]);
  return setting;
}

LogicalResult requireTypedInputs(func::FuncOp method) {
  if (!method.getBody().hasOneBlock())
    return method.emitError("--kiln-infer-types needs a method with one block");
  for (auto [index, type] : llvm::enumerate(method.getArgumentTypes())) {
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor || !tensor.isKnown())
      return method.emitError() << "input " << index << " needs a shape and a dtype: give "
                                << "kiln-import an --input for it";
    if (std::optional<std::string> limit = limitExceededBy(tensor.getShape()))
      return method.emitError() << "input " << index << " is above the limit of " << *limit;
  }
  return success();
}

/// Evaluates the methods on a guess at the state's form, which is widened until they leave nothing
/// new in it.
std::vector<Outcome> evaluateAll(ArrayRef<func::FuncOp> methods, ModelState &state,
                                 Setting &setting) {
  for (int round = 1;; ++round) {
    std::vector<Outcome> outcomes;
    for (func::FuncOp method : methods)
      outcomes.push_back(evaluate(method, state, setting));
    if (setting.report.hasErrors() || !state.widen())
      return outcomes;
    if (round == kMostRounds)
      setting.report.unsupported("an attribute whose type keeps changing from call to call",
                                 methods.front());
  }
}

LogicalResult infer(ModuleOp module, ArrayRef<func::FuncOp> methods, bool mayKeepLoops) {
  Setting setting = settingOf(module);
  setting.mayKeepLoops = mayKeepLoops;
  ModelState state(module, setting);
  std::vector<Outcome> outcomes = evaluateAll(methods, state, setting);
  if (setting.report.hasErrors() && setting.hasKeptLoop)
    return infer(module, methods, /*mayKeepLoops=*/false);
  setting.report.emit();
  if (setting.report.hasErrors())
    return failure();
  for (auto [method, outcome] : llvm::zip_equal(methods, outcomes))
    if (outcome.failure)
      emitError(outcome.failure->location, outcome.failure->refusal.str()).attachNote()
          << "with inputs of these shapes and dtypes, method '" << func::FuncOp(method).getName()
          << "' always fails";
  if (llvm::any_of(outcomes, [](const Outcome &outcome) { return outcome.failure.has_value(); }))
    return failure();

  for (auto [function, outcome] : llvm::zip_equal(methods, outcomes)) {
    func::FuncOp method = function;
    method.removeResAttrsAttr();
    replaceBody(method, std::move(outcome.body));
    method->setAttr(signature::kNesting, outcome.nesting);
    eraseUnusedLiterals(method);
  }
  declareRandomKey(module);
  return state.declare();
}

struct InferTypesPass : impl::InferTypesPassBase<InferTypesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<func::FuncOp> methods = methodsOf(module);
    llvm::erase_if(methods,
                   [](func::FuncOp method) { return method->hasAttr(signature::kNesting); });
    for (func::FuncOp method : methods)
      if (failed(requireTypedInputs(method)))
        return signalPassFailure();
    llvm::for_each(methods, followQuantizedTensors);
    try {
      if (!methods.empty() && failed(infer(module, methods, /*mayKeepLoops=*/true)))
        signalPassFailure();
    } catch (const Failure &failure) {
      emitError(failure.location, failure.refusal.str());
      signalPassFailure();
    } catch (const Refusal &refusal) {
      emitError(module.getLoc()) << "no support for " << refusal.str();
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace kiln::ts
