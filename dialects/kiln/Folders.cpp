// Ops whose result is a value that exists already. `kiln.constant` is no constant to MLIR, which
// would move it ahead of the definitions of its sizes, so ArithmeticRewrites.cpp folds constants.

#include "dialects/kiln/Rewrite.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

/// For an op that changes nothing unless it changes the type.
OpFoldResult ifSameType(Value result, Value operand) {
  return result.getType() == operand.getType() ? operand : Value();
}

/// Tells 0.0 from -0.0.
bool isFilledWith(Value value, double number) {
  if (std::optional<double> real = floatConstantOf(value))
    return *real == number && std::signbit(*real) == std::signbit(number);
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant && (number == 0 ? matchPattern(constant.getValue(), m_Zero())
                                  : number == 1 && matchPattern(constant.getValue(), m_One()));
}

} // namespace

OpFoldResult CastOp::fold(FoldAdaptor) { return ifSameType(*this, getInput()); }
OpFoldResult BroadcastOp::fold(FoldAdaptor) { return ifSameType(*this, getInput()); }
OpFoldResult ReduceOp::fold(FoldAdaptor) { return ifSameType(*this, getInput()); }
OpFoldResult InsertOp::fold(FoldAdaptor) { return ifSameType(*this, getUpdate()); }
OpFoldResult ConcatOp::fold(FoldAdaptor) { return ifSameType(*this, getInputs().front()); }

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  return ifSameType(*this,
                    inner && getInput().getType() != getType() ? inner.getInput() : getInput());
}

OpFoldResult PermuteOp::fold(FoldAdaptor) {
  return llvm::is_sorted(getOrder()) ? getInput() : Value();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  return getStart() == 0 && getStep() == 1 ? ifSameType(*this, getInput()) : nullptr;
}

OpFoldResult MapOp::fold(FoldAdaptor) {
  using enum Function;
  Value a = getInputs().front(), b = getInputs().back();
  auto unlessRight = [&](double neutral) { return isFilledWith(b, neutral) ? a : Value(); };
  Function function = getFunction();
  if (function == Neg || function == Not) {
    MapOp inner = mapOf(a, function);
    return inner ? inner.getInputs().front() : Value();
  }
  if (function == Select) {
    Value ifTrue = getInputs()[1];
    return ifTrue == b || isFilledWith(a, 1) ? ifTrue : isFilledWith(a, 0) ? b : Value();
  }
  if (a == b && llvm::is_contained({Min, Max, And, Or}, function))
    return a;
  // Adding 0.0 would turn -0.0 into 0.0.
  if (function == Add)
    return unlessRight(-0.0);
  if (llvm::is_contained({Sub, Or, Xor, Shl, Shr}, function))
    return unlessRight(0);
  return function == Mul || function == Div ? unlessRight(1) : Value();
}

} // namespace kiln
