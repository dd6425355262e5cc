// Elementwise arithmetic and mathematical functions.

#include "dialects/ts/operators/Families.h"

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
  if (base.dtype() == DType::Bool)
    return base | ~exponent;
  return map(Function::Pow, base, exponent);
}

void defineBinary(OperatorTable &table) {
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
  table.define("atan2 arctan2", Promotion::Float,
               [](Operand self, Operand other) { return map(Function::Atan2, self, other); });
  table.define("hypot", Promotion::Arithmetic,
               [](Operand self, Operand other) { return map(Function::Hypot, self, other); });
  table.define("copysign.{Tensor,Scalar}", Promotion::Float,
               [](Operand self, Operand other) { return map(Function::Copysign, self, other); });
  table.define("addcmul", Promotion::Arithmetic,
               [](Operand self, Operand a, Operand b, Coefficient value) {
                 return self + value.scale(a) * b;
               });
  table.define("addcdiv", Promotion::Arithmetic,
               [](Operand self, Operand a, Operand b, Coefficient value) {
                 if (!isFloat(a.givenDType()) && !isFloat(b.givenDType()))
                   reject("not defined for integer division");
                 return self + value.scale(a) / b;
               });
}

void defineUnary(OperatorTable &table) {
  using enum Function;
  const std::pair<const char *, Function> floatFunctions[] = {{"sqrt", Sqrt},
                                                              {"exp", Exp},
                                                              {"expm1 special_expm1", Expm1},
                                                              {"log", Log},
                                                              {"log1p special_log1p", Log1p},
                                                              {"log2", Log2},
                                                              {"log10", Log10},
                                                              {"sin", Sin},
                                                              {"cos", Cos},
                                                              {"tan", Tan},
                                                              {"asin arcsin", Asin},
                                                              {"acos arccos", Acos},
                                                              {"atan arctan", Atan},
                                                              {"sinh", Sinh},
                                                              {"cosh", Cosh},
                                                              {"tanh", Tanh},
                                                              {"asinh arcsinh", Asinh},
                                                              {"acosh arccosh", Acosh},
                                                              {"atanh arctanh", Atanh},
                                                              {"erf special_erf", Erf},
                                                              {"erfc special_erfc", Erfc},
                                                              {"lgamma special_gammaln", Lgamma},
                                                              {"sigmoid special_expit", Sigmoid}};
  for (auto [names, function] : floatFunctions)
    table.define(names, Promotion::Float, [function](Operand x) { return map(function, x); });
  table.define("rsqrt", Promotion::Float, [](Operand x) { return 1 / sqrt(x); });
  table.define("reciprocal", Promotion::Float, [](Operand x) { return 1 / x; })
      .onNumbers([](Scalar x) { return python::divide(Scalar::integer(1), x); });

  const std::pair<const char *, Function> roundings[] = {
      {"floor", Floor}, {"ceil", Ceil}, {"round special_round", Round}, {"trunc fix", Trunc}};
  for (auto [names, function] : roundings)
    table.define(names, Promotion::Exact, [function](Operand x) -> Tensor {
      return isInteger(x.dtype()) ? x : map(function, x);
    });

  table.define("neg negative", Promotion::Exact, [](Operand x) { return -x; })
      .onNumbers(python::negative);
  table.define("abs absolute", Promotion::Exact, [](Operand x) { return abs(x); })
      .onNumbers([](Scalar x) { return python::maximum(x, python::negative(x)); });
  table.define("square", Promotion::Arithmetic, [](Operand x) {
    Tensor number = x.dtype() == DType::Bool ? x.to(DType::I64) : x;
    return number * number;
  });
  table.define("sign sgn", Promotion::Exact, [](Operand x) -> Tensor {
    return x.dtype() == DType::Bool ? x : gt(x, 0).to(x.dtype()) - lt(x, 0).to(x.dtype());
  });
}

} // namespace

void defineArithmetic(OperatorTable &table) {
  defineBinary(table);
  defineUnary(table);
}

} // namespace kiln::ts
