#include "passes/precision/Sensitivity.h"

#include "passes/graph/Views.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln::precision {
namespace {

/// A rounding error may grow by this factor, and still be like any other.
constexpr double kHarmlessGain = 8;
/// A sum of up to this many squares is the size of one complex number, not of a whole row.
constexpr int64_t kPartsOfANumber = 2;

/// How much a later op makes of an error in a value.
struct Demand {
  double gain = 0;
  Operation *source = nullptr;

  /// A gain of zero stays, even times infinity.
  Demand times(double factor) const { return {gain > 0 && factor > 0 ? gain * factor : 0, source}; }
  Demand unbounded() const { return times(INFINITY); }
  bool raiseTo(Demand other) {
    if (other.gain <= gain)
      return false;
    *this = other;
    return true;
  }
};

struct Sensitivity {
  /// Large values matter to their last digits, as those of an angle do.
  Demand absolute;
  /// Small values matter as much as large ones, since a logarithm is taken.
  Demand logarithm;
  /// So they do where the value is raised to `power`, which is below 1: a root, or a divisor.
  Demand pole;
  double power = 1;

  Operation *magnifier() const {
    return absolute.gain > 0                ? absolute.source
           : logarithm.gain > kHarmlessGain ? logarithm.source
           : pole.gain > 0                  ? pole.source
                                            : nullptr;
  }

  Sensitivity times(double factor) const {
    return {absolute.times(factor), logarithm.times(factor), pole, power};
  }

  /// That of `x`, where this is that of `x` to the power of `exponent`.
  Sensitivity beneathPower(double exponent) const {
    Sensitivity base = times(INFINITY);
    base.power *= std::abs(exponent);
    if (base.power >= 1)
      base.pole = {};
    return base;
  }

  bool merge(const Sensitivity &other) {
    bool hasChanged = absolute.raiseTo(other.absolute);
    hasChanged |= logarithm.raiseTo(other.logarithm);
    if (other.pole.gain > 0 && other.power < power) {
      pole = other.pole;
      power = other.power;
      hasChanged = true;
    }
    return hasChanged;
  }
};

/// One step of 256, as in an image, is itself no more than a rounding error.
bool becomesByte(Value value) {
  while (isFloat(dtypeOf(value)) && value.hasOneUse()) {
    Operation *user = *value.user_begin();
    if (user->getNumResults() != 1)
      return false;
    value = user->getResult(0);
    if (!isView(value) && !isa<CastOp>(user) && !mapOf(value, Function::Min) &&
        !mapOf(value, Function::Max))
      return false;
  }
  return byteWidth(dtypeOf(value)) == 1;
}

/// Whether the selection gives its first choice only where that is well above zero, as softplus
/// does.
bool choosesOnlyLargeValues(MapOp select) {
  MapOp test = mapOf(select.getInputs()[0], Function::Lt);
  if (!test || floatConstantOf(test.getInputs()[0]).value_or(0) * kHarmlessGain < 1)
    return false;
  MapOp scaling = mapOf(test.getInputs()[1], Function::Mul);
  return select.getInputs()[1] == test.getInputs()[1] ||
         (scaling && select.getInputs()[1] == scaling.getInputs()[0]);
}

class Analysis {
public:
  Analysis(const Hazards &hazards, function_ref<bool(Operation *)> isTrusted)
      : hazards(hazards), isTrusted(isTrusted) {}

  Magnifiers run(ModuleOp module) {
    do {
      hasChanged = false;
      module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { visit(op); });
    } while (hasChanged);
    return std::move(magnifiers);
  }

private:
  Range range(Value value) const { return hazards.of(value).range; }
  bool isFixed(Value value) const { return hazards.of(value).isFixed; }
  bool mayBeNearZero(Value value) const { return range(value).least() * kHarmlessGain < 1; }

  bool demand(Value value, const Sensitivity &sensitivity) {
    return isFloat(dtypeOf(value)) && !isFixed(value) && values[value].merge(sensitivity);
  }

  void demandOfOperands(Operation *op, const Sensitivity &sensitivity) {
    for (Value operand : op->getOperands())
      demand(operand, sensitivity);
  }

  /// What goes round and round is taken at its worst at once, so that the sweeps come to an end.
  static Sensitivity recurring(const Sensitivity &sensitivity) {
    Sensitivity worst = sensitivity.times(INFINITY);
    worst.power = 0;
    return worst;
  }

  void visit(Operation *op) {
    if (auto read = dyn_cast<ReadStateOp>(op))
      hasChanged |= states[read.getStateAttr()].merge(recurring(values.lookup(read)));
    else if (auto write = dyn_cast<WriteStateOp>(op))
      demand(write.getValue(), states.lookup(write.getStateAttr()));
    else if (auto yield = dyn_cast<YieldOp>(op))
      for (auto [value, result] : llvm::zip(yield.getValues(), op->getParentOp()->getResults()))
        demand(value, values.lookup(result));
    else if (auto loop = dyn_cast<WhileOp>(op))
      visitLoop(loop);
    else if (op->getNumResults() == 1 && op->getNumRegions() == 0 && !isTrusted(op))
      visitComputation(op);
  }

  void visitLoop(WhileOp loop) {
    for (auto [input, carried, result] :
         llvm::zip(loop.getInputs(), loop.getBody().getArguments(), loop.getResults())) {
      hasChanged |= demand(result, recurring(values.lookup(carried)));
      demand(input, values.lookup(result));
    }
  }

  void visitComputation(Operation *op) {
    Sensitivity result = values.lookup(op->getResult(0));
    if (result.absolute.gain * typicalMagnitude(op) <= kHarmlessGain)
      result.absolute = {};
    if (Operation *magnifier = result.magnifier())
      magnifiers[op] = magnifier;
    if (auto map = dyn_cast<MapOp>(op)) {
      passThroughMap(map, result);
      startAt(map);
    } else if (op->hasTrait<trait::AlwaysLow>()) {
      passThroughContraction(op, result);
    } else {
      passThroughOther(op, result);
    }
  }

  /// Infinite where nothing is known.
  double typicalMagnitude(Operation *op) const {
    Value value = op->getResult(0);
    auto hasForm = [&](int side, Form form) {
      return hazards.of(op->getOperand(side)).form == form;
    };
    bool normalises = isa<NormalizeOp>(op) ||
                      (mapOf(value, Function::Div) && hasForm(1, Form::Norm)) ||
                      (mapOf(value, Function::Mul) && hasForm(1, Form::InverseNorm));
    return normalises ? 1 : range(value).magnitude();
  }

  /// The ill-conditioned functions.
  void startAt(MapOp op) {
    Value x = op.getInputs().front();
    Value y = op.getInputs().back();
    switch (op.getFunction()) {
    case Function::Sin:
    case Function::Cos:
      return startAbsolute(op, 1);
    case Function::Floor:
    case Function::Ceil:
    case Function::Round:
    case Function::Trunc:
      return startSteps(op);
    case Function::Tan:
    case Function::Rem:
      return startAbsolute(op, INFINITY);
    case Function::Log:
    case Function::Log2:
    case Function::Log10:
    case Function::Lgamma:
      return startLogarithm(op, range(x).low);
    case Function::Log1p:
      return startLogarithm(op, range(x).low + 1);
    case Function::Div:
      return startPole(op, y, -1);
    case Function::Pow:
      return startPole(op, x, std::max(range(y).low, -1.0));
    case Function::Sqrt:
      return startPole(op, x, 0.5);
    case Function::Atan2:
      if (mayBeNearZero(x) && mayBeNearZero(y))
        demandOfOperands(op, {.pole = {INFINITY, op}, .power = 0});
      return;
    // These are as steep at 1 as a root is at 0.
    case Function::Asin:
    case Function::Acos:
    case Function::Acosh:
    case Function::Atanh:
      return demandOfOperands(op, {.pole = {INFINITY, op}, .power = 0.5});
    default:
      return;
    }
  }

  void startAbsolute(Operation *op, double gain) {
    if (gain * range(op->getOperand(0)).magnitude() > kHarmlessGain)
      magnifiers[op] = op;
    demandOfOperands(op, {.absolute = {gain, op}});
  }

  void startSteps(Operation *op) {
    if (!becomesByte(op->getResult(0)))
      startAbsolute(op, INFINITY);
  }

  void startLogarithm(Operation *op, double least) {
    demandOfOperands(op, {.logarithm = {least > 0 ? 1 / least : INFINITY, op}});
  }

  void startPole(Operation *op, Value base, double power) {
    if (mayBeNearZero(base))
      demand(base, {.pole = {INFINITY, op}, .power = power});
  }

  void passThroughMap(MapOp op, Sensitivity result) {
    Value x = op.getInputs().front();
    Value y = op.getInputs().back();
    switch (op.getFunction()) {
    case Function::Mul:
      if (x == y)
        return demandOfOperands(op, result.beneathPower(2));
      demand(x, result.times(range(y).magnitude()));
      demand(y, result.times(range(x).magnitude()));
      return;
    case Function::Div:
      demand(x, result.times(1 / range(y).least()));
      demand(y, result.times(INFINITY));
      return;
    case Function::Sqrt:
      return demandOfOperands(op, result.beneathPower(0.5));
    case Function::Pow:
      demand(x, result.beneathPower(range(y).isKnown() ? range(y).least() : 0));
      demand(y, {.absolute = result.absolute.unbounded()});
      return;
    case Function::Abs:
    case Function::Hypot:
      // The logarithm of a magnitude is taken because that spans many orders, whatever is added.
      result.logarithm = result.logarithm.unbounded();
      return demandOfOperands(op, result);
    case Function::Select:
      demand(op.getInputs()[1], choosesOnlyLargeValues(op) ? Sensitivity{result.absolute} : result);
      demand(y, result);
      return;
    // These come near a limit by saturating, not by cancelling.
    case Function::Exp:
    case Function::Expm1:
    case Function::Cosh:
      return demandOfOperands(op, {.absolute = result.absolute.unbounded()});
    case Function::Sigmoid:
    case Function::Tanh:
    case Function::Erf:
    case Function::Erfc:
      return demandOfOperands(op, {.absolute = result.absolute});
    default:
      return demandOfOperands(op, result);
    }
  }

  void passThroughContraction(Operation *op, Sensitivity result) {
    Value left = op->getOperand(0);
    Value right = op->getOperand(1);
    // A divisor that sums activations is a normaliser, as in linear attention.
    if (!isFixed(left) && !isFixed(right))
      result.pole = {};
    // Where terms cancel, a small result has the error of large ones.
    if (isa<AttentionOp>(op) || range(left).mayChangeSign() || range(right).mayChangeSign()) {
      if (Operation *magnifier = Sensitivity{{}, result.logarithm, result.pole}.magnifier())
        result.absolute.raiseTo({INFINITY, magnifier});
      result = {.absolute = result.absolute};
    }
    if (isa<AttentionOp>(op))
      return demandOfOperands(op, result);
    double spread = std::sqrt(static_cast<double>(depthOf(op).estimate()));
    demand(left, result.times(spread * range(right).magnitude()));
    demand(right, result.times(spread * range(left).magnitude()));
  }

  void passThroughOther(Operation *op, Sensitivity result) {
    if (isa<CastOp>(op) && isFloat(dtypeOf(op->getOperand(0))) &&
        !isFloat(dtypeOf(op->getResult(0))))
      return startSteps(op);
    if (isa<SoftmaxOp>(op))
      return demandOfOperands(op, {.absolute = result.absolute});
    std::optional<Size> terms = termsOf(op);
    // Nor is a divisor small by accident where it stands for a whole row, as a variance does.
    if (terms ? terms->upperBound().value_or(INT64_MAX) > kPartsOfANumber : isa<ReduceOp>(op))
      result.pole = {};
    if (terms)
      result.absolute = result.absolute.times(static_cast<double>(terms->estimate()));
    demandOfOperands(op, result);
  }

  const Hazards &hazards;
  function_ref<bool(Operation *)> isTrusted;
  DenseMap<Value, Sensitivity> values;
  DenseMap<Attribute, Sensitivity> states;
  Magnifiers magnifiers;
  bool hasChanged = false;
};

} // namespace

Magnifiers findMagnifiers(ModuleOp module, const Hazards &hazards,
                          function_ref<bool(Operation *)> isTrusted) {
  return Analysis(hazards, isTrusted).run(module);
}

} // namespace kiln::precision
