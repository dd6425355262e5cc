// Elementwise arithmetic on two or more operands.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

using Mode = std::optional<std::string>;

Tensor subtract(const Operand &self, const Operand &other, const Coefficient &alpha) {
  if (self.givenDType() == DType::Bool || other.givenDType() == DType::Bool)
    reject("not defined for bool tensors; use ^ or logical_xor");
  return self - alpha.scale(other);
}

Tensor divide(const Operand &self, const Operand &other, const Mode &mode) {
  if (mode == "floor")
    return floorDivide(self, other);
  if (mode && mode != "trunc")
    reject("unknown rounding mode '" + *mode + "'");
  Tensor quotient = self / other;
  if (!mode || !isFloat(self.dtype()))
    return quotient;
  return map(Function::Trunc, quotient);
}

Scalar divideNumbers(const Scalar &a, const Scalar &b, const Mode &mode) {
  if (mode != "trunc")
    return mode ? python::floorDivide(a, b) : python::divide(a, b);
  if (a.isFloat() || b.isFloat())
    return python::apply(Function::Trunc, std::trunc, python::divide(a, b));
  Size signsDiffer = negate(equal(less(a.toInt(), 0), less(b.toInt(), 0)));
  return Scalar::integer(python::floorDivide(a, b).toInt() +
                         both(signsDiffer, python::remainder(a, b).toBool()));
}

Tensor power(const Operand &base, const Operand &exponent) {
  if (exponent.given.isNumber() && !isFloat(base.dtype()))
    require(lessOrEqual(0, exponent.given.scalar().toInt()),
            "integers cannot be raised to a negative integer power");
  // PyTorch has formulas of its own for these, which differ from `pow` at infinity and -0.
  std::optional<double> known = exponent.rank() == 0 ? exponent.splat() : std::nullopt;
  if (known == 1)
    return base;
  if (known == 2 || known == 3)
    return known == 2 ? base * base : base * base * base;
  if (isFloat(base.dtype()) && (known == 0.5 || known == -0.5))
    return known == 0.5 ? sqrt(base) : 1 / sqrt(base);
  if (isFloat(base.dtype()) && (known == -1 || known == -2))
    return known == -1 ? 1 / base : 1 / (base * base);
  if (known == 0)
    return full(base.shape(), 1, base.dtype());
  return map(Function::Pow, base, exponent);
}

void defineOperators(OperatorTable &table) {
  table
      .define(
          "add.{Tensor,Scalar}", Promotion::Arithmetic,
          [](Operand self, Operand other, Coefficient alpha) { return self + alpha.scale(other); })
      .onNumbers([](Scalar a, Scalar b, Scalar alpha) {
        return python::add(a, python::multiply(b, alpha));
      });
  table.define("{sub,subtract}.{Tensor,Scalar}", Promotion::Arithmetic, subtract)
      .onNumbers([](Scalar a, Scalar b, Scalar alpha) {
        return python::subtract(a, python::multiply(b, alpha));
      });
  table
      .define("rsub.{Tensor,Scalar}", Promotion::Arithmetic,
              [](Operand self, Operand other, Coefficient alpha) {
                return subtract(other, self, alpha);
              })
      .onNumbers([](Scalar a, Scalar b, Scalar alpha) {
        return python::subtract(b, python::multiply(a, alpha));
      });
  table
      .define("{mul,multiply}.{Tensor,Scalar}", Promotion::Scaling,
              [](Operand self, Operand other) { return self * other; })
      .onNumbers(python::multiply);
  table
      .define("{div,divide,true_divide}.{Tensor,Scalar}", Promotion::Division,
              [](Operand self, Operand other) { return self / other; })
      .onNumbers(python::divide);
  table.define("{div,divide}.{Tensor,Scalar}_mode", Promotion::Scaling, divide)
      .promotesBy([](llvm::ArrayRef<Datum> arguments) {
        return as<Mode>(arguments[2]) ? Promotion::Scaling : Promotion::Division;
      })
      .onNumbers(divideNumbers);
  table
      .define("floor_divide{,.Tensor,.Scalar}", Promotion::Scaling,
              [](Operand self, Operand other) { return floorDivide(self, other); })
      .onNumbers(python::floorDivide);
  table
      .define("remainder.{Tensor,Scalar,Scalar_Tensor}", Promotion::Arithmetic,
              [](Operand self, Operand other) { return remainder(self, other); })
      .onNumbers(python::remainder);
  table.define("fmod.{Tensor,Scalar}", Promotion::Arithmetic,
               [](Operand self, Operand other) { return self % other; });
  table.define("pow.{Tensor_Tensor,Tensor_Scalar,Scalar,Tensor}", Promotion::Arithmetic, power)
      .onNumbers(python::power);
  table.define("addcmul", Promotion::Arithmetic,
               [](Operand self, Operand a, Operand b, Coefficient value) {
                 requireNotBool(self);
                 return self + value.scale(a) * b;
               });
  table.define("addcdiv", Promotion::Arithmetic,
               [](Operand self, Operand a, Operand b, Coefficient value) {
                 if (!isFloat(a.givenDType()) && !isFloat(b.givenDType()))
                   reject("not defined for integer division");
                 return self + value.scale(a) / b;
               });
}

/// The same computation from either end, so that both ends are exact.
Tensor interpolate(const Tensor &start, const Tensor &end, const Tensor &weight) {
  requireFloat(start);
  requireSameDType(start, end);
  Tensor span = end.widen() - start.widen();
  Tensor share = weight.to(span.dtype());
  return where(lt(abs(share), 0.5), start.widen() + share * span, end.widen() - span * (1 - share))
      .to(start.dtype());
}

/// The greater of `a` and `b`, plus `excess` of their distance.
Tensor softMaximum(const Tensor &a, const Tensor &b, Tensor (*excess)(const Tensor &)) {
  requireFloat(a);
  return maximum(a, b) + excess(where(eq(a, b), 0, abs(a - b)));
}

/// `x * logarithm`, where a zero `x` wins over an infinite logarithm of `y`.
Tensor timesLogarithm(const Tensor &x, const Tensor &y, Function logarithm) {
  return where(eq(x, 0) & ~isNan(y), 0, x * map(logarithm, y));
}

Tensor greatestCommonDivisor(const Tensor &a, const Tensor &b) {
  if (!isInteger(a.dtype()))
    reject("not defined for " + nameOf(a.dtype()) + " tensors");
  Shape shape = broadcastShapes(a.shape(), b.shape());
  // Euclid's algorithm takes at most 1.44 steps per bit.
  Tensors pair =
      iterate(12 * byteWidth(a.dtype()) + 1, {abs(a).expand(shape), abs(b).expand(shape)},
              [](const Size &, const Tensors &x) -> Tensors {
                Tensor done = eq(x[1], 0);
                return {where(done, x[0], x[1]), x[0] % where(done, 1, x[1])};
              });
  return pair[0];
}

void defineFunctions(OperatorTable &table) {
  using enum Function;
  table.define("atan2 arctan2", Promotion::Float,
               [](Operand a, Operand b) { return map(Atan2, a, b); });
  table.define("hypot", Promotion::Arithmetic,
               [](Operand a, Operand b) { return map(Hypot, a, b); });
  table.define("copysign.{Tensor,Scalar}", Promotion::Float,
               [](Operand a, Operand b) { return map(Copysign, a, b); });
  table.define("nextafter", Promotion::Exact,
               [](Operand a, Operand b) { return map(Nextafter, a, b); });
  table.define("ldexp.Tensor", Promotion::Float, [](Operand x, Operand exponent) {
    return (x.to(DType::F64) * map(Pow, 2, exponent.to(DType::F64))).to(x.dtype());
  });
  table.defineDense("float_power.{Tensor_Tensor,Tensor_Scalar,Scalar}",
                    [](Datum a, Datum b) { return map(Pow, a.to(DType::F64), b.to(DType::F64)); });
  table.define("logaddexp", Promotion::Arithmetic, [](Operand a, Operand b) {
    return softMaximum(a, b, [](const Tensor &gap) { return map(Log1p, exp(-gap)); });
  });
  table.define("logaddexp2", Promotion::Arithmetic, [](Operand a, Operand b) {
    return softMaximum(a, b, [](const Tensor &gap) {
      return map(Log1p, map(Pow, 2, -gap)) * std::numbers::log2e;
    });
  });
  table.define("xlogy.{Tensor,Scalar_Self,Scalar_Other} special_xlogy{,.self_scalar,.other_scalar}",
               Promotion::Float, [](Operand x, Operand y) { return timesLogarithm(x, y, Log); });
  table.define("special_xlog1py{,.self_scalar,.other_scalar}", Promotion::Float,
               [](Operand x, Operand y) { return timesLogarithm(x, y, Log1p); });
  table.defineDense("lerp.Scalar", [](Tensor start, Tensor end, Scalar weight) {
    return interpolate(start, end, weight.to(widened(start.dtype())));
  });
  table.defineDense("lerp.Tensor", [](Tensor start, Tensor end, Tensor weight) {
    if (weight.rank() > 0)
      requireSameDType(start, weight);
    return interpolate(start, end, weight);
  });
  table.define("gcd", Promotion::Exact,
               [](Operand a, Operand b) { return greatestCommonDivisor(a, b); });
  table.define("lcm", Promotion::Exact, [](Operand a, Operand b) {
    Tensor divisor = greatestCommonDivisor(a, b);
    return abs(a / where(eq(divisor, 0), 1, divisor) * b);
  });
}

} // namespace

void defineArithmetic(OperatorTable &table) {
  defineOperators(table);
  defineFunctions(table);
}

} // namespace kiln::ts
