#include "passes/precision/Plan.h"

#include "dialects/kiln/Diagnostics.h"
#include "passes/graph/Views.h"
#include "passes/precision/integers/Layer.h"

using namespace mlir;

namespace kiln::precision {
namespace {

/// Halving a smaller table would cost accuracy and save nothing.
constexpr int64_t kLargeTable = 4096;

using Verdict = Overrides::Verdict;

std::string placeOf(Operation *op) {
  auto read = dyn_cast<ReadOp>(op);
  return read ? " (in " + read.getSymbol().str() + ")" : describePlace(op->getLoc());
}

class Planner {
public:
  Planner(Plan &plan, const Exceptions &exceptions)
      : plan(plan), overrides(plan.settings.overrides), exceptions(exceptions),
        usesIntegers(plan.settings.format.bits != 0) {}

  void run(ModuleOp module) {
    module.walk([&](Operation *op) {
      if (accumulates(op) && isCandidate(op) && !objectionTo(op).empty())
        for (Value operand : op->getOperands())
          wideTables.insert(skipViews(operand));
    });
    module.walk([&](Operation *op) {
      if (isCandidate(op))
        decide(op);
    });
    if (plan.settings.format.bits == 4)
      chooseNibbles();
    // Exceptions mean that accuracy is scarce.
    if (exceptions.empty())
      findValuesStoredLow(module);
    if (exceptions.empty() && plan.settings.format.half == DType::BF16)
      module.walk([&](MapOp op) { findWaitingTerm(op); });
  }

private:
  /// Work on weights alone is done ahead of time, so it might as well be exact.
  bool isCandidate(Operation *op) const {
    return precisionClassOf(op) != PrecisionClass::None &&
           !plan.hazards.of(op->getResult(0)).isFixed &&
           (llvm::any_of(op->getOpOperands(), isNarrowable) || (usesIntegers && Layer::of(op)));
  }

  bool isLookup(Operation *op) const {
    auto gather = dyn_cast<GatherOp>(op);
    return gather && plan.hazards.of(gather.getSource()).isFixed &&
           product(shapeOf(skipViews(gather.getSource()))).estimate() >= kLargeTable;
  }

  bool hasLowActivations(Operation *op) const {
    bool hasAny = false;
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isNarrowable(operand) || plan.hazards.of(operand.get()).isFixed)
        continue;
      Operation *producer = operand.get().getDefiningOp();
      if (!plan.low.contains(producer) || accumulates(producer))
        return false;
      hasAny = true;
    }
    return hasAny;
  }

  void decide(Operation *op) {
    PrecisionClass kind = overrides.classOf(op);
    bool leads = kind == PrecisionClass::AlwaysLow || accumulates(op) || isLookup(op);
    bool follows = !usesIntegers && kind == PrecisionClass::FollowsOperands;
    if (!leads && !(follows && hasLowActivations(op)))
      return;
    std::string objection = objectionTo(op);
    std::optional<Layer> layer = usesIntegers ? Layer::of(op) : std::nullopt;
    if (layer && isa<GatherOp>(op) && !layer->looksUpEmbeddings())
      layer.reset();
    if (objection.empty() && layer && !layer->gainsFromIntegers())
      objection = "too few weights to a result for integers to gain";
    if (objection.empty() && isLookup(op) && wideTables.contains(skipViews(op->getOperand(0))))
      objection = "its table is stored in fp32 for another op";
    if (objection.empty())
      plan.low.insert(op);
    if (layer && objection.empty())
      plan.bits[op] = 8;
    if (leads && objection.empty())
      plan.leaders.push_back(op);
    else if (leads)
      plan.kept[op] = objection;
  }

  /// A table that is also a model's last layer costs the most accuracy in 4 bits. So tables keep 8,
  /// unless they are so many of the weights that the model would not be small.
  void chooseNibbles() {
    constexpr double kMostInTables = 0.4;
    SetVector<Value> all, tables;
    for (Operation *op : llvm::make_first_range(plan.bits)) {
      all.insert(Layer::of(op)->source());
      if (isa<GatherOp>(op))
        tables.insert(Layer::of(op)->source());
    }
    auto count = [](const SetVector<Value> &weights) {
      return llvm::sum_of(
          llvm::map_range(weights, [](Value each) { return product(shapeOf(each)).estimate(); }),
          0.0);
    };
    bool sparesTables = count(tables) <= kMostInTables * count(all);
    for (auto &[op, bits] : plan.bits)
      if (Layer layer = *Layer::of(op);
          layer.gainsFromNibbles() && !(sparesTables && tables.contains(layer.source())))
        bits = 4;
  }

  /// Only values that carry a rounding error already are given one more.
  void findValuesStoredLow(ModuleOp module) {
    DenseSet<Value> inexact;
    module.walk([&](Operation *op) {
      bool isLow = plan.low.contains(op);
      if (op->getNumResults() != 1 || dtypeOf(op->getResult(0)) != DType::F32 ||
          (!isLow &&
           llvm::none_of(op->getOperands(), [&](Value x) { return inexact.contains(x); })))
        return;
      Value value = op->getResult(0);
      inexact.insert(value);
      if (!isView(value) && (!isLow || accumulates(op)) && canShareHalfCopy(value))
        plan.storedLow.push_back(value);
    });
  }

  /// The low convolution that `value` alone comes of, with or without a bias. Else null.
  ConvOp convolutionBehind(Value value) const {
    MapOp sum = mapOf(value, Function::Add);
    Value plain = sum && plan.hazards.of(sum.getInputs()[1]).isFixed ? sum.getInputs()[0] : value;
    auto conv = plain.getDefiningOp<ConvOp>();
    return value.hasOneUse() && plain.hasOneUse() && plan.low.contains(conv) ? conv : nullptr;
  }

  void findWaitingTerm(MapOp sum) {
    if (sum.getFunction() != Function::Add || !objectionTo(sum).empty())
      return;
    ConvOp a = convolutionBehind(sum.getInputs()[0]), b = convolutionBehind(sum.getInputs()[1]);
    if (a && b && a->getBlock() == b->getBlock())
      plan.waiting.push_back(a->isBeforeInBlock(b) ? a : b);
  }

  bool canShareHalfCopy(Value value) const {
    bool hasLowUser = false;
    bool hasOtherUser = false;
    for (SmallVector<Value> pending{value}; !pending.empty();)
      for (OpOperand &use : pending.pop_back_val().getUses()) {
        Operation *user = use.getOwner();
        if (isa<ViewOpInterface>(user))
          pending.push_back(user->getResult(0));
        else if (plan.low.contains(user) && isNarrowable(use))
          hasLowUser = true;
        else if (overrides.classOf(user) == PrecisionClass::FollowsOperands &&
                 isFloat(dtypeOf(user->getResult(0))) && objectionTo(user).empty())
          hasOtherUser = true;
        else
          return false;
      }
    return hasLowUser && hasOtherUser;
  }

  /// Why `op` must stay in `f32`, or nothing.
  std::string objectionTo(Operation *op) const {
    Verdict verdict = overrides.verdictOn(op);
    if (verdict == Verdict::Fp32 || overrides.classOf(op) == PrecisionClass::NeverLow)
      return "as asked";
    if (const auto *exception = exceptions.find(op); exception != exceptions.end())
      return exception->second;
    if (verdict == Verdict::Half)
      return "";
    Fact worst = accumulates(op) ? Fact() : plan.hazards.of(op->getResult(0));
    for (OpOperand &operand : op->getOpOperands()) {
      Fact fact = plan.hazards.of(operand.get());
      if (isNarrowable(operand) && fact.hazard > worst.hazard)
        worst = fact;
    }
    if (worst.hazard != Hazard::None)
      return describe(worst.hazard).str() + placeOf(worst.source);
    if (Operation *magnifier = plan.magnifiers.lookup(op))
      return "an error that " + kindOf(magnifier).str() + " magnifies" + placeOf(magnifier);
    return "";
  }

  Plan &plan;
  const Overrides &overrides;
  const Exceptions &exceptions;
  bool usesIntegers;
  /// A lookup follows the matmul that shares its table, so that the table is stored once.
  DenseSet<Value> wideTables;
};

} // namespace

FailureOr<Plan> Plan::make(ModuleOp module, const Settings &settings,
                           const Exceptions &exceptions) {
  if (failed(settings.overrides.verify(module)))
    return failure();
  auto isTrusted = [&](Operation *op) { return settings.overrides.verdictOn(op) == Verdict::Half; };
  FailureOr<Hazards> hazards = Hazards::find(module, settings.format.half, isTrusted);
  if (failed(hazards))
    return failure();
  Magnifiers magnifiers = findMagnifiers(module, *hazards, isTrusted);
  Plan plan{settings, std::move(*hazards), std::move(magnifiers)};
  Planner(plan, exceptions).run(module);
  return plan;
}

} // namespace kiln::precision
