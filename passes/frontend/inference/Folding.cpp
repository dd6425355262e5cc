#include "passes/frontend/inference/Folding.h"

#include <cmath>
#include <map>

using namespace mlir;

namespace kiln::ts {
namespace {

using Folded = std::optional<Scalar>;

/// Longer formulas are not arithmetic on sizes.
constexpr int kDeepest = 24;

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

/// Of ints, where rounding towards zero is the same as rounding down.
Folded truncatedQuotient(const Scalar &a, const Scalar &b) {
  if (!provablyNonNegative(a.toInt()) || !provablyNonNegative(b.toInt() - 1))
    return std::nullopt;
  return Scalar::integer(floorDiv(a.toInt(), b.toInt()));
}

/// Rounding these from `f64` to `f32` gives what `f32` arithmetic gives.
Folded apply(Function function, ArrayRef<Scalar> x) {
  using enum Function;
  bool isBool = x[0].kind() == Scalar::Kind::Bool;
  switch (function) {
  case Select:
    return x[0].constant() ? Folded(x[x[0].toBool() == 1 ? 1 : 2]) : std::nullopt;
  case Not:
    return isBool ? Folded(Scalar::boolean(negate(x[0].toBool()))) : std::nullopt;
  case And:
    return isBool ? Folded(python::minimum(x[0], x[1])) : std::nullopt;
  case Or:
    return isBool ? Folded(python::maximum(x[0], x[1])) : std::nullopt;
  case Xor:
    return isBool ? Folded(python::ne(x[0], x[1])) : std::nullopt;
  case Abs:
    return python::absolute(x[0]);
  case Copysign:
    return python::apply(Copysign, std::copysign, x[0], x[1]);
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
    return x[0].isFloat() ? python::divide(x[0], x[1]) : truncatedQuotient(x[0], x[1]);
  case Rem:
    if (x[0].isFloat())
      return python::apply(Rem, std::fmod, x[0], x[1]);
    if (Folded quotient = truncatedQuotient(x[0], x[1]))
      return python::subtract(x[0], python::multiply(*quotient, x[1]));
    return std::nullopt;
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

Folded compute(Operation *op, ArrayRef<Scalar> operands) {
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
  return result ? convert(*result, dtypeOf(op->getResult(0))) : std::nullopt;
}

struct Folder {
  Folded fold(Value tensor, int depth) {
    Operation *op = tensor.getDefiningOp();
    if (!op)
      return known(tensor);
    if (auto found = folded.find(op); found != folded.end())
      return found->second;
    if (depth == 0 || product(shapeOf(tensor)) != 1)
      return std::nullopt;
    SmallVector<Scalar> operands;
    for (Value operand : op->getOperands()) {
      Folded value = fold(operand, depth - 1);
      if (!value)
        return std::nullopt;
      operands.push_back(*value);
    }
    return folded[op] = compute(op, operands);
  }

  function_ref<Folded(Value)> known;
  std::map<Operation *, Folded> folded;
};

} // namespace

Folded foldScalar(Value tensor, function_ref<Folded(Value)> known) {
  return Folder{known}.fold(tensor, kDeepest);
}

} // namespace kiln::ts
