// The derivatives of the elementwise functions.

#include "dialects/ts/expansion/Operator.h"
#include "dialects/ts/gradients/Derivatives.h"

#include <numbers>

namespace kiln::ts {
namespace {

using enum Function;

/// For `y = function(x)`, whose gradient is `g`.
OptionalTensor ofUnary(Function function, const Tensor &x, const Tensor &y, const Tensor &g) {
  using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;
  switch (function) {
  case Neg:
    return -g;
  case Abs:
    return g * call("sign", x);
  case Floor:
  case Ceil:
  case Round:
  case Trunc:
    return std::nullopt;
  case Sqrt:
    return g / (2 * y);
  case Exp:
    return g * y;
  case Expm1:
    return g * (y + 1);
  case Log:
    return g / x;
  case Log1p:
    return g / (x + 1);
  case Log2:
    return g / (x * ln2);
  case Log10:
    return g / (x * ln10);
  case Sin:
    return g * map(Cos, x);
  case Cos:
    return -g * map(Sin, x);
  case Tan:
    return g * (1 + y * y);
  case Asin:
    return g / sqrt(1 - x * x);
  case Acos:
    return -g / sqrt(1 - x * x);
  case Atan:
    return g / (1 + x * x);
  case Sinh:
    return g * map(Cosh, x);
  case Cosh:
    return g * map(Sinh, x);
  case Tanh:
    return g * (1 - y * y);
  case Asinh:
    return g / sqrt(x * x + 1);
  case Acosh:
    return g / sqrt(x * x - 1);
  case Atanh:
    return g / (1 - x * x);
  case Erf:
    return g * exp(-x * x) * (2 * inv_sqrtpi);
  case Erfc:
    return g * exp(-x * x) * (-2 * inv_sqrtpi);
  case Lgamma:
    return g * call("digamma", x);
  case Sigmoid:
    return g * (1 - y) * y;
  default:
    unsupported("the gradient of " + stringifyFunction(function));
  }
}

/// For `y = function(a, b)`, with respect to `a` if `isFirst` and else to `b`.
OptionalTensor ofBinary(Function function, bool isFirst, const Tensor &a, const Tensor &b,
                        const Tensor &y, const Tensor &g) {
  const Tensor &own = isFirst ? a : b;
  const Tensor &other = isFirst ? b : a;
  switch (function) {
  case Add:
    return g;
  case Sub:
    return isFirst ? g : -g;
  case Mul:
    return g * other;
  case Div:
    return isFirst ? g / b : -g * (y / b);
  case Rem:
    return isFirst ? g : -g * map(Trunc, a / b);
  case Min:
  case Max:
    return where(function == Min ? gt(own, other) : lt(own, other), 0, where(eq(a, b), g / 2, g));
  case Pow:
    return isFirst ? where(eq(b, 0), 0, g * (b * map(Pow, a, b - 1)))
                   : g * where(eq(a, 0) & ge(b, 0), 0, y * log(a));
  case Atan2: {
    Tensor square = a * a + b * b;
    return (isFirst ? g * b : -g * a) * where(eq(square, 0), 0, 1 / square);
  }
  case Hypot:
    return g * (own / y);
  case Copysign:
    return isFirst ? OptionalTensor(g * where(eq(a, 0), 0, y / a)) : std::nullopt;
  default:
    unsupported("the gradient of " + stringifyFunction(function));
  }
}

} // namespace

OptionalTensor gradientOfMap(MapOp op, unsigned index, const Tensor &gradient) {
  Tensors x(op.getInputs().begin(), op.getInputs().end());
  Tensor y(op.getResult());
  if (op.getFunction() == Select)
    return index == 1 ? where(x[0], gradient, 0) : where(x[0], 0, gradient);
  return x.size() == 1 ? ofUnary(op.getFunction(), x[0], y, gradient)
                       : ofBinary(op.getFunction(), index == 0, x[0], x[1], y, gradient);
}

} // namespace kiln::ts
