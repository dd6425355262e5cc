// How the evaluator runs an operator's definition.

#include "dialects/ts/Limits.h"
#include "passes/frontend/inference/Evaluator.h"
#include "passes/frontend/inference/Folding.h"
#include "passes/frontend/inference/Layouts.h"
#include "passes/frontend/inference/RowLists.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

/// An int or a tensor's size with a longer expression becomes a symbol, so that the work for an
/// operator does not grow with the depth of the program. An int may be a product of such sizes.
constexpr size_t kLongestInt = 2000;
constexpr size_t kLongestSize = 500;

/// Thrown where a definition asks what only the running program can tell.
struct Fork {
  Size condition;
};

/// Thrown where a definition meets a value that depends on something unsupported.
struct Poison {};

/// Whether an operator gives the number that a tensor holds.
bool readsNumber(StringRef name) {
  return llvm::is_contained({"aten::item", "aten::Int.Tensor", "aten::Float.Tensor",
                             "aten::Bool.Tensor", "aten::IntImplicit", "aten::FloatImplicit",
                             "aten::ScalarImplicit"},
                            name);
}

} // namespace

/// One run of a definition, whose core ops are thrown away.
class Evaluator::Trial : public Expansion {
public:
  Trial(Evaluator &evaluator, Scratch &scratch)
      : Expansion(scratch.builder, evaluator.builder.getLoc(), evaluator.setting.defaultDType),
        scratch(scratch), evaluator(evaluator) {}

  Value import(Value value) override { return scratch.standIn(value); }

  std::string freshSymbol(bool nonNegative) override {
    return binds.emplace_back(evaluator.freshSymbol(nonNegative));
  }

  bool decide(const Size &condition) override {
    std::optional<bool> known = evaluator.knowledge.facts.evaluate(condition);
    if (!known)
      fork(condition);
    return decisions.emplace_back(*known);
  }

  bool knows(const Size &condition) override {
    if (llvm::is_contained(facts, condition))
      return true;
    if (evaluator.knowledge.facts.ranges.evaluate(condition) != true)
      return false;
    facts.push_back(condition);
    return true;
  }

  Datum resolve(const Datum &given) override {
    Datum datum = evaluator.narrow(given);
    if (datum.is(Kind::Unknown))
      throw Poison();
    if (datum.is(Kind::Choice))
      for (auto [index, alternative] : llvm::enumerate(datum.parts()))
        if (!alternative.is(Kind::Undefined))
          fork(equal(datum.tag(), index));
    if (!datum.isNumber() || datum.scalar().isFloat() || datum.scalar().constant())
      return datum;
    Size value = evaluator.knowledge.facts.simplify(datum.scalar().toInt());
    Scalar scalar = datum.scalar().kind() == Scalar::Kind::Int ? Scalar::integer(value)
                                                               : Scalar::boolean(value);
    return datum.is(Kind::Boxed) ? Datum::boxed(scalar) : Datum(scalar);
  }

  /// A copy of `given` with every part resolved.
  Datum settle(const Datum &given) {
    Datum datum = resolve(given);
    if (datum.isContainer())
      return Datum::container(datum.kind(), settle(datum.cell()->contents));
    if (!datum.is(Kind::Tuple))
      return datum;
    Datums items;
    for (const Datum &item : datum.parts())
      items.push_back(settle(item));
    return Datum::tuple(std::move(items), datum.fields().vec());
  }

  void write(const std::shared_ptr<Cell> &cell, const Datum &contents) override {
    evaluator.write(cell, contents);
    hasWritten = true;
  }

  void note(const Twine &text) override { evaluator.setting.report.note(text, evaluator.current); }

  bool usesOwnSymbols(const Size &size) const {
    return llvm::any_of(binds, [&](StringRef name) { return size.uses(name); });
  }

  Scratch &scratch;
  SmallVector<std::string> binds;
  SmallVector<bool> decisions;
  Shape facts;
  bool hasWritten = false;

private:
  [[noreturn]] void fork(const Size &condition) const {
    if (hasWritten || usesOwnSymbols(condition))
      unsupported("a choice that depends on what the operator itself computes");
    if (evaluator.inKeptLoop)
      unsupported("a choice that unrolling would settle");
    throw Fork{condition};
  }

  Evaluator &evaluator;
};

Datum Evaluator::attempt(function_ref<Datum(Trial &)> body) {
  Size condition;
  try {
    Scratch scratch(builder.getContext());
    Trial trial(*this, scratch);
    return body(trial);
  } catch (const Fork &fork) {
    condition = fork.condition;
  } catch (const Poison &) {
    return Kind::Unknown;
  } catch (const Refusal &refusal) {
    if (refusal.kind == Refusal::Kind::Unsupported)
      throw;
    throw Failure{refusal, builder.getLoc()};
  }
  return branch(condition, [&](bool) { return attempt(body); });
}

Datum Evaluator::inspect(function_ref<Datum()> body) {
  return attempt([&](Trial &) { return body(); });
}

Datum Evaluator::call(StringRef name, ArrayRef<Datum> arguments) {
  if (std::optional<Datum> result =
          callOnRows(*this, name, arguments, [&](auto &cell, auto &rows) { write(cell, rows); }))
    return *result;
  if (Layouts::answers(name)) {
    if (!layouts)
      layouts = std::make_shared<Layouts>(*this, *openBlocks.front(),
                                          current->getParentOfType<ModuleOp>());
    if (std::optional<Datum> result = layouts->call(name, arguments))
      return *result;
  }
  if (readsNumber(name) && arguments.size() == 1 && arguments[0].is(Kind::Tensor))
    if (std::optional<Scalar> number = numberIn(arguments[0].tensor().identity()))
      return call(name, Datum::boxed(*number));
  Callee callee = *OperatorTable::get().lookup(name);
  if (std::optional<Datum> result = callOnComplex(callee, name, arguments))
    return *result;
  Datum result = attempt([&](Trial &trial) {
    trial.name = name;
    if ((name == "aten::__is__" || name == "aten::__isnot__") && arguments.size() == 2)
      requireKnownIdentity(trial.resolve(arguments[0]), trial.resolve(arguments[1]));
    return expand(trial, callee, arguments);
  });
  if (result.is(Kind::Scalar) && result.scalar().kind() == Scalar::Kind::Int &&
      !result.scalar().constant() && result.scalar().toInt().str().size() > kLongestInt)
    return call("kiln::name", result);
  return result;
}

Datum Evaluator::expand(Trial &trial, const Callee &callee, ArrayRef<Datum> arguments) {
  uint64_t firstCell = Cell::now();
  Datum result = callee.expand(arguments);
  SmallVector<Type> types;
  replaceFresh(result, firstCell, [&](Value core, bool isFloat) {
    if (std::optional<std::string> limit = limitExceededBy(shapeOf(core)))
      unsupported("a tensor of more than " + *limit);
    Shape shape = shapeOf(core);
    if (!callee.inPlace)
      for (Size &size : shape)
        size = shortened(size, trial);
    types.push_back(isFloat ? Type(builder.getType<FloatType>())
                            : TensorType::get(builder.getContext(), shape, dtypeOf(core)));
    return core;
  });
  if (types.empty() && trial.binds.empty()) {
    for (CheckOp check : trial.scratch.block.getOps<CheckOp>())
      if (knowledge.facts.evaluate(check.getCondition()) != true) {
        builder.clone(*check);
        knowledge.facts.ranges.learn(check.getCondition());
      }
    return result;
  }
  if (trial.hasWritten)
    unsupported("changing a list or a dict at a position that a tensor gives");

  Datums settled = trial.settle(Datum::tuple(arguments.vec())).parts();
  bool changesTarget = callee.inPlace && settled.front().is(Kind::Tensor);
  bool isView = callee.functional->aliasing() == Aliasing::View;
  Datums given =
      changesTarget && isView ? settled : seenByAutograd(trial.name, settled, changesTarget);
  OperatorOp op =
      builder.call(changesTarget && !isView ? trial.name : callee.functionalName, given, types);
  if (!trial.binds.empty())
    op.setBindsAttr(builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(trial.binds)));
  if (!trial.decisions.empty())
    op.setDecisions(trial.decisions);
  if (!trial.facts.empty())
    op->setAttr(kFacts, ShapeAttr::get(builder.getContext(), trial.facts));
  // A write is later rewritten, and need not keep all of its checks.
  if (!callee.inPlace)
    for (CheckOp check : trial.scratch.block.getOps<CheckOp>())
      knowledge.facts.ranges.learn(check.getCondition());
  ++callCount;

  if (changesTarget && isView)
    reshapeInPlace(op.getOperand(0), op.getResult(0));
  if (changesTarget) {
    epoch += equal(settled.front().tensor().numel(), 1) != 0;
    return settled.front();
  }
  auto numberInStandIn = [&](Value core) { return numberIn(trial.scratch.originalOf(core)); };
  unsigned next = 0;
  return replaceFresh(result, firstCell, [&](Value core, bool) {
    if (std::optional<Scalar> number = foldScalar(core, numberInStandIn))
      knowledge.numbers[op.getResult(next)] = {*number, epoch};
    return op.getResult(next++);
  });
}

// A size keeps its symbol, so that tensors of one shape still have one type.
Size Evaluator::shortened(const Size &size, const Trial &trial) {
  std::string text = size.str();
  if (text.size() <= kLongestSize || size.symbolName() || trial.usesOwnSymbols(size))
    return size;
  if (auto found = knowledge.names.find(text); found != knowledge.names.end())
    return found->second;
  Size symbol = call("kiln::name_size", Datum(Scalar::integer(size))).scalar().toInt();
  return knowledge.names[text] = symbol;
}

std::optional<Scalar> Evaluator::numberIn(Value tensor) const {
  auto found = knowledge.numbers.find(tensor);
  if (found == knowledge.numbers.end() || found->second.second != epoch)
    return std::nullopt;
  return found->second.first;
}

// PyTorch hands on the very object through control flow, state, `contiguous` and the like.
bool Evaluator::mayBeAnOlderTensor(Value tensor) const {
  Operation *maker = tensor.getDefiningOp();
  auto call = dyn_cast_if_present<OperatorOp>(maker);
  if (!call)
    return maker ? !isa<ReadOp>(maker) : tensor.getParentBlock() != openBlocks.front();
  Aliasing aliasing = calleeOf(call).functional->aliasing();
  bool convertsNothing =
      call.getCallee().starts_with("aten::to.") && call.getOperand(0).getType() == tensor.getType();
  return aliasing == Aliasing::IfContiguous || aliasing == Aliasing::Unknown || convertsNothing ||
         call.getCallee() == "kiln::row";
}

void Evaluator::requireKnownIdentity(const Datum &a, const Datum &b) const {
  if (!a.is(Kind::Tensor) || !b.is(Kind::Tensor) || a.isSameAs(b))
    return;
  Tensor x = a.tensor();
  Tensor y = b.tensor();
  auto mayAgree = [](const Size &first, const Size &second) { return equal(first, second) != 0; };
  if (x.dtype() != y.dtype() || !llvm::equal(x.shape(), y.shape(), mayAgree))
    return;
  bool mayBeTied = x.identity().getDefiningOp<ReadOp>() && y.identity().getDefiningOp<ReadOp>();
  if (mayBeTied || mayBeAnOlderTensor(x.identity()) || mayBeAnOlderTensor(y.identity()))
    unsupported("`is` between tensors that may or may not be one object");
}

// Every name for the tensor sees the new shape, so it must be plain which names those are.
void Evaluator::reshapeInPlace(Value tensor, Value view) {
  auto mayPassOn = [](Operation *op) {
    auto call = dyn_cast<OperatorOp>(op);
    return call ? calleeOf(call).functional->aliasing() > Aliasing::View : !isLiteral(op);
  };
  Operation *maker = tensor.getDefiningOp();
  bool isPlain = maker ? !mayPassOn(maker) : openBlocks.size() == 1;
  if (!isPlain || tensor.getParentBlock() != builder.getBlock() ||
      llvm::any_of(tensor.getUsers(), mayPassOn))
    unsupported("changing in place the shape of a tensor that may have other names");
  knowledge.reshaped[tensor] = view;
}

} // namespace kiln::ts
