// Elementary functions of one operand.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

using enum Function;
using std::numbers::pi;
using Number = std::optional<double>;

Tensor logit(Tensor x, Number margin) {
  if (margin && *margin >= 0)
    x = where(lt(x, *margin), *margin, where(gt(x, 1 - *margin), 1 - *margin, x));
  return log(x / (1 - x));
}

void defineAnalytic(OperatorTable &table) {
  auto define = [&](llvm::StringRef names, Function function) {
    table.define(names, Promotion::Float, [function](Operand x) { return map(function, x); });
  };
  define("sqrt", Sqrt);
  define("exp", Exp);
  define("expm1 special_expm1", Expm1);
  define("log", Log);
  define("log1p special_log1p", Log1p);
  define("log2", Log2);
  define("log10", Log10);
  define("sin", Sin);
  define("cos", Cos);
  define("tan", Tan);
  define("asin arcsin", Asin);
  define("acos arccos", Acos);
  define("atan arctan", Atan);
  define("sinh", Sinh);
  define("cosh", Cosh);
  define("tanh", Tanh);
  define("asinh arcsinh", Asinh);
  define("acosh arccosh", Acosh);
  define("atanh arctanh", Atanh);
  define("erf special_erf", Erf);
  define("erfc special_erfc", Erfc);
  define("lgamma special_gammaln", Lgamma);
  define("sigmoid special_expit", Sigmoid);
  table.define("rsqrt", Promotion::Float, [](Operand x) { return 1 / sqrt(x); });
  table.define("reciprocal", Promotion::Float, [](Operand x) { return 1 / x; })
      .onNumbers([](Scalar x) { return python::divide(Scalar::integer(1), x); });
  table.define("exp2 special_exp2", Promotion::Float, [](Operand x) { return map(Pow, 2, x); });
  table.define("deg2rad", Promotion::Float, [](Operand x) { return x * (pi / 180); });
  table.define("rad2deg", Promotion::Float, [](Operand x) { return x * (180 / pi); });
  table.define("sinc special_sinc", Promotion::Float,
               [](Operand x) { return where(eq(x, 0), 1, map(Sin, x * pi) / (x * pi)); });
  table.define("logit special_logit", Promotion::Float,
               [](Operand x, Number margin) { return logit(x, margin); });
}

Tensor roundToDecimals(const Operand &x, int64_t decimals) {
  if (decimals == 0 && isInteger(x.dtype()))
    return x;
  double unit = std::pow(10.0, std::abs(decimals));
  return decimals < 0 ? map(Round, x / unit) * unit : map(Round, x * unit) / unit;
}

TensorPair mantissaAndExponent(const Tensor &self) {
  requireFloat(self);
  Tensor x = self.to(DType::F64);
  Tensor isOrdinary = ne(x, 0) & isFinite(x);
  // The logarithm may round up to a whole number, and 2^1024 is out of range.
  Tensor guess = minimum(floor(map(Log2, abs(x))), 1023);
  Tensor exponent = where(le(map(Pow, 2, guess), abs(x)), guess + 1, guess);
  return {where(isOrdinary, x / map(Pow, 2, exponent - 1) / 2, x).to(self.dtype()),
          where(isOrdinary, exponent, 0).to(DType::I32)};
}

Tensor replaceNonFinite(const Tensor &x, Number nan, Number positive, Number negative) {
  if (!isFloat(x.dtype()))
    return x;
  auto type = mlir::cast<mlir::FloatType>(toType(x.dtype(), graph().builder.getContext()));
  double largest = llvm::APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
  Tensor bounded = where(eq(x, INFINITY), positive.value_or(largest),
                         where(eq(x, -INFINITY), negative.value_or(-largest), x));
  return where(isNan(x), nan.value_or(0), bounded);
}

void defineRoundings(OperatorTable &table) {
  const std::pair<const char *, Function> roundings[] = {
      {"floor", Floor}, {"ceil", Ceil}, {"round", Round}, {"trunc fix", Trunc}};
  for (auto [names, function] : roundings)
    table.define(names, Promotion::Exact, [function](Operand x) -> Tensor {
      return isInteger(x.dtype()) ? Tensor(x) : map(function, x);
    });
  table.define("round.decimals special_round", Promotion::Arithmetic, roundToDecimals);
  table.define("frac", Promotion::Exact, [](Operand x) { return x - map(Trunc, x); });
  table.defineDense("frexp.Tensor", mantissaAndExponent);
  table.defineDense("nan_to_num", replaceNonFinite);
}

void defineSigns(OperatorTable &table) {
  table.define("neg negative", Promotion::Exact, [](Operand x) { return -x; })
      .onNumbers(python::negative);
  table.define("abs absolute", Promotion::Exact, [](Operand x) { return abs(x); })
      .onNumbers(python::absolute);
  table.define("square", Promotion::Arithmetic, [](Operand x) {
    Tensor number = x.to(x.dtype() == DType::Bool ? DType::I64 : x.dtype());
    return number * number;
  });
  table.defineDense("sign sgn", [](Tensor x) {
    return x.dtype() == DType::Bool ? x : gt(x, 0).to(x.dtype()) - lt(x, 0).to(x.dtype());
  });
  table.defineDense("signbit",
                    [](Tensor x) { return lt(isFloat(x.dtype()) ? map(Copysign, 1, x) : x, 0); });
  table.define("angle", Promotion::Float,
               [](Operand x) { return where(isNan(x), x, lt(x, 0).to(x.dtype()) * pi); });
  table.defineDense("heaviside", [](Tensor x, Tensor atZero) {
    return where(eq(x, 0), atZero, gt(x, 0).to(x.dtype()));
  });
}

} // namespace

void defineMathematics(OperatorTable &table) {
  defineAnalytic(table);
  defineRoundings(table);
  defineSigns(table);
}

} // namespace kiln::ts
