#include "dialects/kiln/Functions.h"

#include "dialects/kiln/Ops.h"

namespace kiln {

FunctionRules rulesOf(Function function) {
  constexpr auto kFollows = PrecisionClass::FollowsOperands;
  constexpr auto kNever = PrecisionClass::NeverLow;
  // Columns: arity; takes bool, integer, float; gives bool; precision; expensive.
  switch (function) {
  case Function::Neg:
  case Function::Abs:
    return {1, false, true, true, false, kFollows, false};
  case Function::Not:
    return {1, true, true, false, false, PrecisionClass::None, false};
  case Function::Floor:
  case Function::Ceil:
  case Function::Round:
  case Function::Trunc:
    return {1, false, false, true, false, kNever, false};
  case Function::Tanh:
  case Function::Erf:
  case Function::Sigmoid:
    return {1, false, false, true, false, kFollows, true};
  case Function::Add:
  case Function::Mul:
  case Function::Min:
  case Function::Max:
    return {2, true, true, true, false, kFollows, false};
  case Function::Sub:
    return {2, false, true, true, false, kFollows, false};
  case Function::Div:
    return {2, false, true, true, false, kFollows, true};
  case Function::Rem:
  case Function::Pow:
    return {2, false, true, true, false, kNever, true};
  case Function::Atan2:
  case Function::Hypot:
  case Function::Nextafter:
    return {2, false, false, true, false, kNever, true};
  case Function::Copysign:
    return {2, false, false, true, false, kFollows, false};
  case Function::And:
  case Function::Or:
  case Function::Xor:
    return {2, true, true, false, false, PrecisionClass::None, false};
  case Function::Shl:
  case Function::Shr:
    return {2, false, true, false, false, PrecisionClass::None, false};
  case Function::Eq:
  case Function::Ne:
  case Function::Lt:
  case Function::Le:
    return {2, true, true, true, true, kFollows, false};
  case Function::Select:
    return {3, true, true, true, false, kFollows, false};
  default: // roots, exponentials, logarithms and trigonometry
    return {1, false, false, true, false, kNever, true};
  }
}

Function functionOf(Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return Function::Add;
  case Combiner::Product:
    return Function::Mul;
  case Combiner::Min:
    return Function::Min;
  case Combiner::Max:
    return Function::Max;
  }
  llvm_unreachable("unknown combiner");
}

PrecisionClass precisionClassOf(mlir::Operation *op) {
  if (auto map = mlir::dyn_cast<MapOp>(op))
    return rulesOf(map.getFunction()).precision;
  if (auto reduce = mlir::dyn_cast<ReduceOp>(op)) {
    bool picks = reduce.getCombiner() == Combiner::Min || reduce.getCombiner() == Combiner::Max;
    return picks ? PrecisionClass::FollowsOperands : PrecisionClass::NeverLow;
  }
  if (op->hasTrait<trait::AlwaysLow>())
    return PrecisionClass::AlwaysLow;
  if (op->hasTrait<trait::FollowsOperands>())
    return PrecisionClass::FollowsOperands;
  return op->hasTrait<trait::NeverLow>() ? PrecisionClass::NeverLow : PrecisionClass::None;
}

} // namespace kiln
