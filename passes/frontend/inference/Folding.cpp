#include "passes/frontend/inference/Folding.h"

#include <cmath>

using namespace mlir;

namespace kiln::ts {
namespace {

using Folded = std::optional<Scalar>;

/// Longer formulas are not arithmetic on sizes.
constexpr int kDeepest = 8;

Folded convert(const Scalar &x, DType dtype) {
  std::optional<double> number = x.constant();
  if (dtype == DType::Bool)
    return Scalar::boolean(x.toBool());
  if (dtype == DType::I64 && !x.isFloat())
    return Scalar::integer(x.toInt());
  // Within these limits every conversion is exact, or rounds once.
  if (!number || !(std::abs(*number) < (dtype == DType::I32 ? 0x1p31 : 0x1p53)))
    return std::nullopt;
  if (dtype == DType::I64 || dtype == DType::I32)
    return Scalar::integer(x.toInt());
  if (dtype == DType::F32 || dtype == DType::F64)
    return Scalar::real(dtype == DType::F32 ? static_cast<float>(*number) : *number);
  return std::nullopt;
}

/// Rounding these from `f64` to `f32` gives what `f32` arithmetic gives.
Folded apply(Function function, ArrayRef<Scalar> x) {
  using enum Function;
  switch (function) {
  case Neg:
    return python::negative(x[0]);
  case Floor:
    return python::apply(Floor, std::floor, x[0]);
  case Ceil:
    return python::apply(Ceil, std::ceil, x[0]);
  case Trunc:
    return python::apply(Trunc, std::trunc, x[0]);
  case Round:
    return python::apply(Round, std::nearbyint, x[0]);
  case Sqrt:
    return python::apply(Sqrt, std::sqrt, x[0]);
  case Add:
    return python::add(x[0], x[1]);
  case Sub:
    return python::subtract(x[0], x[1]);
  case Mul:
    return python::multiply(x[0], x[1]);
  case Div:
    return x[0].isFloat() ? Folded(python::divide(x[0], x[1])) : std::nullopt;
  case Min:
    return python::minimum(x[0], x[1]);
  case Max:
    return python::maximum(x[0], x[1]);
  case Eq:
    return python::eq(x[0], x[1]);
  case Ne:
    return python::ne(x[0], x[1]);
  case Lt:
    return python::lt(x[0], x[1]);
  case Le:
    return python::le(x[0], x[1]);
  default:
    return std::nullopt;
  }
}

Folded fold(Value tensor, function_ref<Folded(Value)> known, int depth) {
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return known(tensor);
  if (depth == 0 || product(shapeOf(tensor)) != 1)
    return std::nullopt;
  SmallVector<Scalar> operands;
  for (Value operand : op->getOperands()) {
    Folded value = fold(operand, known, depth - 1);
    if (!value)
      return std::nullopt;
    operands.push_back(*value);
  }
  Folded result;
  if (auto constant = dyn_cast<kiln::ConstantOp>(op)) {
    auto integer = dyn_cast<IntegerAttr>(constant.getValue());
    result = integer ? Scalar::integer(integer.getValue().getSExtValue())
                     : Scalar::real(cast<FloatAttr>(constant.getValue()).getValueAsDouble());
  } else if (auto size = dyn_cast<SizeOp>(op)) {
    result = Scalar::integer(size.getValue());
  } else if (auto map = dyn_cast<MapOp>(op)) {
    result = apply(map.getFunction(), operands);
  } else if (isa<CastOp, ReshapeOp, BroadcastOp>(op)) {
    result = operands.front();
  }
  return result ? convert(*result, dtypeOf(tensor)) : std::nullopt;
}

} // namespace

Folded foldScalar(Value tensor, function_ref<Folded(Value)> known) {
  return fold(tensor, known, kDeepest);
}

} // namespace kiln::ts
