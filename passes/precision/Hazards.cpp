#include "passes/precision/Hazards.h"

#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln::precision {
namespace {

/// A sum of more terms than this is long.
constexpr int64_t kShortSum = 32;
/// A constant within this factor of the largest half leaves its users too little room.
constexpr double kHeadroom = 16;
/// Integers up to this size, or scaled down by `kIntegerScale`, are values like any others.
constexpr double kSmallInteger = 4;
constexpr double kIntegerScale = 64;

struct Limits {
  double smallestNormal;
  double largest;
  /// Up to here, every integer is exact.
  double exactIntegers;
};

Limits limitsOf(DType half) {
  return half == DType::F16 ? Limits{0x1p-14, 65504, 2048} : Limits{0x1p-126, 0x1.fep127, 256};
}

const Fact &worse(const Fact &a, const Fact &b) { return b.hazard > a.hazard ? b : a; }

Value skipViewsAndCasts(Value value) {
  while (isView(value) || value.getDefiningOp<CastOp>())
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// How many of the elements add up to 1, if `value` is a softmax or has been divided by a sum.
std::optional<Size> sharesOf(Value value) {
  if (value.getDefiningOp<SoftmaxOp>())
    return shapeOf(value).back();
  MapOp quotient = mapOf(value, Function::Div);
  Operation *sum = quotient ? skipViews(quotient.getInputs()[1]).getDefiningOp() : nullptr;
  return sum ? termsOf(sum) : std::nullopt;
}

/// Whether `value` holds the weights of an average of `terms` terms, perhaps masked.
bool isAverage(Value value, const Size &terms) {
  auto hasEnoughShares = [&](Value weights) {
    std::optional<Size> shares = sharesOf(skipViewsAndCasts(weights));
    return shares && provablyNonNegative(*shares - terms);
  };
  value = skipViewsAndCasts(value);
  if (mapOf(value, Function::Mul) || mapOf(value, Function::Select))
    return llvm::any_of(value.getDefiningOp()->getOperands(), hasEnoughShares);
  return hasEnoughShares(value);
}

/// Works out the fact of one op's result from those of its operands.
class Step {
public:
  Step(Operation *op, SmallVector<Fact> facts, Limits limits)
      : op(op), operands(std::move(facts)), limits(limits) {}

  Fact run() {
    Value value = op->getResult(0);
    bool isStatic = cast<ShapedType>(value.getType()).hasStaticShape();
    result.isFixed = !isa<SizeOp>(op) && (isStatic || isView(value) || isa<ConstantOp>(op)) &&
                     llvm::all_of(operands, [](const Fact &fact) { return fact.isFixed; });
    if (std::optional<Fact> clamped = skipIdleClamp())
      return *clamped;
    findRange();
    if (!isFloat(dtypeOf(value)))
      return result;
    inherit();
    if (auto map = dyn_cast<MapOp>(op))
      applyMap(map);
    else
      applyOther();
    if (result.range.isKnown())
      judgeByRange();
    else if (result.isFixed && result.hazard < Hazard::LargeWeight &&
             result.hazard != Hazard::Integer)
      end(); // Its cast is checked.
    return result;
  }

private:
  void raise(Hazard hazard) {
    if (hazard > result.hazard)
      become(hazard);
  }
  void become(Hazard hazard) {
    result.hazard = hazard;
    result.source = op;
  }
  void end() { become(Hazard::None); }

  /// A limit so far out that it only guards against infinities says nothing of the value.
  std::optional<Fact> skipIdleClamp() const {
    bool isMax = bool(mapOf(op->getResult(0), Function::Max));
    if (!isMax && !mapOf(op->getResult(0), Function::Min))
      return std::nullopt;
    for (int side : {0, 1})
      if (std::optional<double> limit = floatConstantOf(op->getOperand(side)))
        if ((isMax ? -*limit : *limit) > limits.largest / kHeadroom)
          return operands[1 - side];
    return std::nullopt;
  }

  void findRange() {
    // A quotient of activations is mostly a normalisation, which intervals overrate wildly.
    if (mapOf(op->getResult(0), Function::Div) && !operands[1].isFixed)
      return;
    result.range =
        rangeOf(op, llvm::map_to_vector(operands, [](const Fact &fact) { return fact.range; }));
  }

  void inherit() {
    ArrayRef<Fact> passed = isa<AttentionOp>(op) ? ArrayRef(operands).slice(2, 1) : operands;
    for (const Fact &fact : passed)
      if (fact.hazard > result.hazard &&
          (fact.hazard != Hazard::DoubtfulWeight || result.isFixed)) {
        result.hazard = fact.hazard;
        result.source = fact.source;
      }
  }

  /// The form of the one activation among the operands.
  Form loneForm() const {
    auto activations = llvm::filter_to_vector(operands, [](const Fact &x) { return !x.isFixed; });
    return activations.size() == 1 ? activations.front().form : Form::Plain;
  }

  void applyOther() {
    if (auto cast = dyn_cast<CastOp>(op)) {
      if (DType from = dtypeOf(cast.getInput()); isInteger(from) && byteWidth(from) > 1)
        become(Hazard::Integer);
      result.form = loneForm();
    } else if (isa<NormalizeOp>(op)) {
      end();
    } else if (op->hasTrait<trait::AlwaysLow>()) {
      if (result.hazard == Hazard::Epsilon)
        end();
      if (isa<MatmulOp>(op) && skipViews(op->getOperand(0)) == skipViews(op->getOperand(1)))
        raise(Hazard::Square);
      if (!isa<AttentionOp>(op) && sumsManyTerms())
        raise(Hazard::LongSum);
    } else {
      if (std::optional<Size> terms = termsOf(op);
          terms && terms->upperBound().value_or(INT64_MAX) > kShortSum)
        raise(Hazard::LongSum);
      result.form = loneForm();
    }
  }

  /// Learned weights are scaled to suit the depth of their contraction. Activations are not, and
  /// nor are weights of one sign, such as a row of ones.
  bool sumsManyTerms() const {
    Size depth = depthOf(op);
    auto terms = static_cast<double>(depth.upperBound().value_or(INT64_MAX));
    for (auto [value, fact] : llvm::zip_equal(op->getOperands(), operands)) {
      if (isAverage(value, depth) || (fact.isFixed && fact.range.mayChangeSign()))
        return false;
      if (fact.isFixed)
        terms *= std::min(1.0, fact.range.magnitude());
    }
    return terms > kShortSum;
  }

  void applyMap(MapOp map) {
    switch (map.getFunction()) {
    case Function::Sub:
      // Such as the fraction of a position that interpolation takes.
      if (operands[0].hazard == Hazard::Integer && operands[1].hazard == Hazard::Integer)
        end();
      [[fallthrough]];
    case Function::Add:
    case Function::Max:
      return applySum();
    case Function::Select:
      return guardsExponential() ? end() : applySum();
    case Function::Mul:
      return applyProduct();
    case Function::Div:
      return applyQuotient();
    case Function::Sqrt:
      return applyPower({0.5, 0.5});
    case Function::Pow:
      return applyPower(operands[1].range);
    case Function::Exp:
    case Function::Sinh:
    case Function::Cosh:
      return raise(Hazard::Exponential);
    case Function::Log:
    case Function::Log1p:
    case Function::Log2:
    case Function::Log10:
      return end();
    default:
      return;
    }
  }

  /// Whether this selection tests the exponent of its hazard, as ELU does.
  bool guardsExponential() const {
    auto test = op->getOperand(0).getDefiningOp<MapOp>();
    if (result.hazard != Hazard::Exponential || !test)
      return false;
    Value exponent = result.source->getOperand(0);
    MapOp scaling = mapOf(exponent, Function::Mul);
    return llvm::any_of(test.getInputs(),
                        [&](Value x) {
                          return x == exponent || (scaling && x == scaling.getInputs()[0]);
                        }) &&
           llvm::any_of(test.getInputs(), [](Value x) { return floatConstantOf(x) == 0.0; });
  }

  void applySum() {
    result.form = loneForm();
    ArrayRef<Fact> terms = ArrayRef(operands).take_back(2);
    if (result.hazard != Hazard::Tiny || terms[0].hazard == terms[1].hazard)
      return;
    int tiny = terms[1].hazard == Hazard::Tiny;
    if (terms[1 - tiny].range.magnitude() == 0)
      return;
    bool isLiteral = floatConstantOf(op->getOperands().take_back(2)[tiny]).has_value();
    become(isLiteral && !result.isFixed ? Hazard::Epsilon : Hazard::None);
  }

  void applyProduct() {
    result.form = loneForm();
    if (op->getOperand(0) == op->getOperand(1))
      return applyPower({2, 2});
    for (int side : {0, 1})
      if (operands[side].form == Form::InverseNorm && !operands[1 - side].isFixed)
        return end();
    for (int side : {0, 1})
      if (std::optional<double> factor = floatConstantOf(op->getOperand(side)))
        scale(std::abs(*factor));
  }

  void applyQuotient() {
    const Fact &dividend = operands[0];
    const Fact &divisor = operands[1];
    if (divisor.isFixed) {
      result.form = dividend.form;
      // What is huge as a divisor is tiny as a factor, and the other way round.
      result.hazard = dividend.hazard;
      result.source = dividend.source;
      if (divisor.range.isKnown())
        scale(1 / divisor.range.magnitude());
      if (divisor.hazard >= Hazard::LargeWeight && dividend.hazard < Hazard::Integer)
        become(Hazard::Tiny);
      return;
    }
    if (dividend.isFixed && divisor.form == Form::Norm)
      result.form = Form::InverseNorm;
    if (divisor.hazard == Hazard::Tiny && dividend.hazard != Hazard::Tiny)
      become(Hazard::HugeConstant);
    else if (divisor.form == Form::Norm || divisor.hazard >= dividend.hazard ||
             dividend.hazard == Hazard::LongSum)
      end();
    else
      result.form = dividend.form;
  }

  void scale(double factor) {
    bool isMean = result.hazard == Hazard::LongSum && factor * kShortSum <= 1;
    bool isRescaled =
        result.hazard == Hazard::Integer && factor * kIntegerScale <= 1 && !result.range.isKnown();
    if (isMean || isRescaled)
      end();
    else if (factor > limits.largest / kHeadroom)
      raise(Hazard::HugeConstant);
  }

  void applyPower(Range exponent) {
    if (exponent.high > 1) {
      result.form = Form::Squares;
      return raise(Hazard::Square);
    }
    if (exponent.magnitude() > 0.5)
      return;
    if (operands[0].form == Form::Squares)
      result.form = exponent.high < 0 ? Form::InverseNorm : Form::Norm;
    if (result.hazard <= Hazard::Square)
      end();
  }

  void judgeByRange() {
    double magnitude = result.range.magnitude();
    if (magnitude > limits.largest) {
      if (result.hazard < Hazard::LargeWeight)
        raise(result.isFixed && !isa<ConstantOp>(op) ? Hazard::DoubtfulWeight
                                                     : Hazard::HugeConstant);
    } else if (magnitude > limits.largest / kHeadroom &&
               (isa<ConstantOp>(op) || result.hazard == Hazard::HugeConstant)) {
      raise(Hazard::HugeConstant);
    } else if (magnitude > 0 && magnitude < limits.smallestNormal) {
      if (result.hazard != Hazard::Tiny)
        become(Hazard::Tiny);
    } else if (result.hazard == Hazard::Integer ? magnitude <= kSmallInteger
                                                : result.hazard != Hazard::Epsilon) {
      end();
    }
  }

  Operation *op;
  SmallVector<Fact> operands;
  Limits limits;
  Fact result;
};

class Analysis {
public:
  Analysis(ModuleOp module, DType half, function_ref<bool(Operation *)> isTrusted,
           DenseMap<Value, Fact> &facts)
      : module(module), symbols(module), limits(limitsOf(half)), isTrusted(isTrusted),
        facts(facts) {}

  /// What loops and states carry only gets worse, so the sweeps come to an end.
  LogicalResult run() {
    do {
      hasChanged = false;
      if (module.walk([&](Operation *op) { return WalkResult(visit(op)); }).wasInterrupted())
        return failure();
    } while (hasChanged);
    return success();
  }

private:
  LogicalResult visit(Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op))
      return visitRead(read);
    if (auto read = dyn_cast<ReadStateOp>(op))
      facts[read] = states.lookup(read.getStateAttr());
    else if (auto write = dyn_cast<WriteStateOp>(op))
      visitWrite(write);
    else if (auto yield = dyn_cast<YieldOp>(op))
      visitYield(yield);
    else if (op->getNumResults() == 1 && op->getNumRegions() == 0 && !isa<ExternOp>(op))
      visitComputation(op);
    return success();
  }

  void visitComputation(Operation *op) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      Fact fact = facts.lookup(operand);
      if (Range all = rangeOf(dtypeOf(operand)); all.isKnown())
        fact.range = all;
      return fact;
    });
    Fact fact = Step(op, std::move(operands), limits).run();
    if (!fact.isFixed && isTrusted(op))
      fact.hazard = Hazard::None;
    facts[op->getResult(0)] = fact;
  }

  LogicalResult visitRead(ReadOp op) {
    auto parameter = symbols.lookup<ParamOp>(op.getSymbol());
    if (facts.contains(op) || !parameter)
      return success();
    FailureOr<Contents> contents = contentsOf(parameter);
    if (failed(contents))
      return failure();
    Fact fact{.range = contents->range, .source = op, .isFixed = true};
    double magnitude = fact.range.magnitude();
    if (fact.range.isKnown() && isFloat(dtypeOf(op))) {
      if (magnitude > limits.largest)
        fact.hazard = Hazard::LargeWeight;
      else if (magnitude > limits.exactIntegers && contents->areIntegers)
        fact.hazard = Hazard::Integer;
      else if (magnitude > 0 && magnitude < limits.smallestNormal)
        fact.hazard = Hazard::Tiny;
    }
    facts[op] = fact;
    return success();
  }

  void visitWrite(WriteStateOp write) {
    noteRunningSum(write.getValue(), [&](Value term) {
      auto read = term.getDefiningOp<ReadStateOp>();
      return read && read.getStateAttr() == write.getStateAttr();
    });
    carry(write.getValue(), states[write.getStateAttr()]);
  }

  /// A value that is added to on every pass is a sum of any length.
  void noteRunningSum(Value next, function_ref<bool(Value)> isPrevious) {
    MapOp sum = mapOf(next, Function::Add);
    if (!sum || !isFloat(dtypeOf(next)) || isTrusted(sum) ||
        llvm::none_of(sum.getInputs(), isPrevious))
      return;
    facts[next] = worse(facts.lookup(next), {.hazard = Hazard::LongSum, .source = sum});
  }

  void visitYield(YieldOp yield) {
    Operation *parent = yield->getParentOp();
    auto loop = dyn_cast<WhileOp>(parent);
    for (auto [index, value] : llvm::enumerate(yield.getValues())) {
      if (loop)
        noteRunningSum(value, [&](Value x) { return x == loop.getBody().getArgument(index); });
      Fact merged = facts.lookup(parent->getResult(index));
      carry(value, merged);
      if (loop) {
        carry(loop.getInputs()[index], merged);
        facts[loop.getBody().getArgument(index)] = merged;
      }
      facts[parent->getResult(index)] = merged;
    }
  }

  void carry(Value value, Fact &carried) {
    Fact given = facts.lookup(value);
    const Fact &worst = worse(carried, given);
    hasChanged |= worst.hazard != carried.hazard;
    carried = {.hazard = worst.hazard, .source = worst.source};
  }

  ModuleOp module;
  SymbolTable symbols;
  Limits limits;
  function_ref<bool(Operation *)> isTrusted;
  DenseMap<Value, Fact> &facts;
  DenseMap<Attribute, Fact> states;
  bool hasChanged = false;
};

} // namespace

StringRef describe(Hazard hazard) {
  switch (hazard) {
  case Hazard::None:
    return "no hazard";
  case Hazard::Epsilon:
    return "a tiny epsilon";
  case Hazard::Tiny:
    return "values too small for half precision";
  case Hazard::DoubtfulWeight:
    return "folded weights that may be out of range";
  case Hazard::Integer:
    return "integers converted to float";
  case Hazard::LongSum:
    return "a long sum";
  case Hazard::Square:
    return "a square or a power";
  case Hazard::Exponential:
    return "an exponential";
  case Hazard::LargeWeight:
    return "weights out of range";
  case Hazard::HugeConstant:
    return "a huge constant";
  }
  llvm_unreachable("unknown hazard");
}

FailureOr<Hazards> Hazards::find(ModuleOp module, DType half,
                                 function_ref<bool(Operation *)> isTrusted) {
  Hazards hazards;
  if (failed(Analysis(module, half, isTrusted, hazards.facts).run()))
    return failure();
  return hazards;
}

bool isNarrowable(OpOperand &operand) {
  constexpr unsigned kBias = 3;
  bool isBias = isa<AttentionOp>(operand.getOwner()) && operand.getOperandNumber() == kBias;
  return dtypeOf(operand.get()) == DType::F32 && !isBias;
}

} // namespace kiln::precision
