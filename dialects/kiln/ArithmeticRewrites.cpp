// Canonical forms of arithmetic. None changes a result.

#include "dialects/kiln/Patterns.h"

using namespace mlir;

namespace kiln {
namespace {

using enum Function;

bool isConstant(Value value) { return value.getDefiningOp<ConstantOp>() != nullptr; }

/// `Number` is `double`, or an integer that wraps. Rarer functions are left to the target's own
/// arithmetic, which may round otherwise.
template <typename Number>
std::optional<Number> compute(Function function, Number a, Number b) {
  if (function == Neg)
    return -a;
  if (function == Add)
    return a + b;
  if (function == Sub)
    return a - b;
  if (function == Mul)
    return a * b;
  if (function == Div && std::is_floating_point_v<Number>)
    return a / b;
  return std::nullopt;
}

Value foldConstants(MapOp op, Graph &graph) {
  DType dtype = dtypeOf(op);
  if (dtype == DType::Bool || !llvm::all_of(op.getInputs(), isConstant))
    return nullptr;
  Value a = op.getInputs().front(), b = op.getInputs().back();
  if (isFloat(dtype)) {
    // An `f64` has over twice the digits of the others, so rounding twice gives the same.
    auto result = compute(op.getFunction(), floatConstantOf(a).value_or(0), *floatConstantOf(b));
    return result ? graph.constant(*result, shapeOf(op), dtype) : nullptr;
  }
  auto bits = [](Value value) {
    return cast<IntegerAttr>(value.getDefiningOp<ConstantOp>().getValue())
        .getValue()
        .getZExtValue();
  };
  std::optional<uint64_t> result = compute(op.getFunction(), bits(a), bits(b));
  return result ? graph.integerConstant(*result, shapeOf(op), dtype) : nullptr;
}

Value moveConstantRight(MapOp op, Graph &graph) {
  Value a = op.getInputs().front(), b = op.getInputs().back();
  bool commutes = llvm::is_contained({Add, Mul, And, Or, Xor, Eq, Ne}, op.getFunction());
  return commutes && isConstant(a) && !isConstant(b) ? graph.map(op.getFunction(), {b, a})
                                                     : nullptr;
}

Value foldFixedSize(SizeOp op, Graph &graph) {
  return op.getValue().isConstant() ? graph.size(op.getValue(), shapeOf(op)) : nullptr;
}

} // namespace

void populateArithmeticPatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "fold-constants", "Arithmetic on constants is a constant", foldConstants);
  addRewrite(patterns, "move-constant-right", "A constant is the last operand of what commutes",
             moveConstantRight);
  addRewrite(patterns, "fold-fixed-size", "A size that is fixed is a constant", foldFixedSize);
}

} // namespace kiln
