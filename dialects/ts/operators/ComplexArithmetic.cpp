// Arithmetic and elementary functions on complex tensors and numbers.

#include "dialects/ts/operators/ComplexFamilies.h"
#include "dialects/ts/operators/Composites.h"

#include <numbers>

using llvm::ArrayRef;
using llvm::StringRef;

namespace kiln::ts {
namespace {

using enum Function;

Complex choose(const Tensor &condition, const Complex &a, const Complex &b) {
  return {where(condition, a.re, b.re), where(condition, a.im, b.im)};
}

Complex realLike(const Complex &z, double value) {
  return {full({}, value, z.re.dtype()), full({}, 0, z.re.dtype())};
}

Tensor isZero(const Complex &z) { return eq(z.re, 0) & eq(z.im, 0); }
Tensor isInfinite(const Complex &z) { return eq(abs(z.re), INFINITY) | eq(abs(z.im), INFINITY); }
Tensor angleOf(const Complex &z) { return map(Atan2, z.im, z.re); }
Tensor magnitude(const Complex &z) { return map(Hypot, z.re, z.im); }

/// Smith's method, which squares nothing and so does not overflow.
Complex operator/(const Complex &a, const Complex &b) {
  Tensor isFlat = ge(abs(b.re), abs(b.im));
  Tensor greater = where(isFlat, b.re, b.im);
  Tensor lesser = where(isFlat, b.im, b.re);
  Tensor ratio = lesser / greater;
  Tensor divisor = greater + lesser * ratio;
  auto [re, im] = choose(isFlat, {a.re + a.im * ratio, a.im - a.re * ratio},
                         {a.re * ratio + a.im, a.im * ratio - a.re});
  return choose(isZero(b), {a.re / abs(b.re), a.im / abs(b.im)}, {re / divisor, im / divisor});
}

Complex reciprocal(const Complex &z) { return realLike(z, 1) / z; }

Complex exponential(const Complex &z) {
  auto [re, im] = phasor(z.im);
  Tensor length = exp(z.re);
  return {length * re, where(eq(z.im, 0) & ~isFinite(length), z.im, length * im)};
}

Complex logarithm(const Complex &z, double base = std::numbers::e) {
  return {log(magnitude(z)) / std::log(base), angleOf(z) / std::log(base)};
}

/// Each half of the plane has a formula without `abs`, so that the gradient is right on the axes.
Complex squareRoot(const Complex &z) {
  Tensor isRight = ge(z.re, 0);
  Tensor greater = sqrt(magnitude(z) * 0.5 + where(isRight, z.re, -z.re) * 0.5);
  Tensor lesser = where(isZero(z), z.im, z.im / (2 * greater));
  Tensor side = map(Copysign, 1, z.im);
  return choose(isRight, {greater, lesser}, {side * lesser, side * greater});
}

Complex timesI(const Complex &z) { return {-z.im, z.re}; }
Complex overI(const Complex &z) { return {z.im, -z.re}; }

Complex hyperbolicSine(const Complex &z) {
  return {map(Sinh, z.re) * map(Cos, z.im), map(Cosh, z.re) * map(Sin, z.im)};
}

Complex hyperbolicCosine(const Complex &z) {
  return {map(Cosh, z.re) * map(Cos, z.im), map(Sinh, z.re) * map(Sin, z.im)};
}

Complex hyperbolicTangent(const Complex &z) {
  Tensor re = tanh(z.re);
  Tensor im = map(Tan, z.im);
  return Complex{re, im} / Complex{realLike(z, 1).re, re * im};
}

Complex power(const Complex &base, const Complex &exponent) {
  std::optional<double> known =
      exponent.re.rank() == 0 && exponent.im.splat() == 0 ? exponent.re.splat() : std::nullopt;
  if (known == 1)
    return base;
  if (known == 2 || known == 3)
    return known == 2 ? base * base : base * base * base;
  if (known == 0.5 || known == -0.5)
    return known == 0.5 ? squareRoot(base) : reciprocal(squareRoot(base));
  if (known == -1 || known == -2)
    return reciprocal(known == -1 ? base : base * base);
  Complex rate = logarithm(base);
  return choose(
      isZero(exponent) & ~isFinite(rate.re), realLike(base, 1),
      choose(isZero(base) & gt(exponent.re, 0), realLike(base, 0), exponential(exponent * rate)));
}

/// Complex dtypes are promoted as the dtypes of their parts are.
DType commonDType(ArrayRef<Datum> operands) {
  using Rank = Participant::Rank;
  llvm::SmallVector<Participant> participants;
  for (const Datum &operand : operands) {
    Datum part = realPart(operand);
    participants.push_back(
        part.isNumber() ? Participant{part.scalar().dtype(), Rank::Scalar}
                        : Participant{part.tensor().dtype(),
                                      part.tensor().rank() ? Rank::Dimensioned : Rank::ZeroDim});
  }
  return planPromotion(Promotion::Float, participants, defaultDType()).result;
}

Datum rounded(const Complex &result, DType dtype) { return result.to(dtype); }
Datum rounded(const Tensor &result, DType dtype) {
  return isFloat(result.dtype()) ? result.to(dtype) : result;
}

/// Computes `function` in the operands' common dtype. Of numbers alone, it gives a number.
template <typename Callable, typename... Operands>
Datum elementwise(Callable function, const Operands &...operands) {
  if ((realPart(operands).isNumber() && ...)) {
    Datum result = function(Complex::of(operands, DType::F64)...);
    if (!isComplex(result))
      return Datum::boxed(as<Scalar>(result));
    return complexNumber(as<Scalar>(realPart(result)), as<Scalar>(imaginaryPart(result)));
  }
  DType dtype = commonDType({operands...});
  return rounded(function(Complex::of(operands, widened(dtype))...), dtype);
}

template <typename Callable>
void defineUnary(OperatorTable &table, StringRef names, Callable function) {
  defineComplexForm(table, names, [=](Datum z) { return elementwise(function, z); }).dense();
}

template <typename Callable>
void defineBinary(OperatorTable &table, StringRef names, Callable function) {
  defineComplexForm(table, names, [=](Datum a, Datum b) {
    return elementwise(function, a, b);
  }).dense();
}

Complex multiply(const Complex &a, const Complex &b) { return a * b; }
Complex divide(const Complex &a, const Complex &b) { return a / b; }
Tensor areEqual(const Complex &a, const Complex &b) { return eq(a.re, b.re) & eq(a.im, b.im); }

void defineFunctions(OperatorTable &table) {
  using Z = const Complex &;
  defineBinary(table, "{mul,multiply}.{Tensor,Scalar}", multiply);
  defineBinary(table, "{div,divide,true_divide}.{Tensor,Scalar}", divide);
  defineBinary(table, "pow.{Tensor_Tensor,Tensor_Scalar,Scalar}", power);
  defineBinary(table, "eq.{Tensor,Scalar}", areEqual);
  defineBinary(table, "ne.{Tensor,Scalar}", [](Z a, Z b) { return ~areEqual(a, b); });
  defineUnary(table, "abs absolute", magnitude);
  defineUnary(table, "angle", angleOf);
  defineUnary(table, "sgn", [](Z z) {
    Tensor length = magnitude(z);
    return choose(isZero(z), realLike(z, 0), {z.re / length, z.im / length});
  });
  defineUnary(table, "reciprocal", reciprocal);
  defineUnary(table, "square", [](Z z) { return z * z; });
  defineUnary(table, "sqrt", squareRoot);
  defineUnary(table, "rsqrt", [](Z z) { return reciprocal(squareRoot(z)); });
  defineUnary(table, "exp", exponential);
  defineUnary(table, "log", [](Z z) { return logarithm(z); });
  defineUnary(table, "log2", [](Z z) { return logarithm(z, 2); });
  defineUnary(table, "log10", [](Z z) { return logarithm(z, 10); });
  defineUnary(table, "sinh", hyperbolicSine);
  defineUnary(table, "cosh", hyperbolicCosine);
  defineUnary(table, "tanh", hyperbolicTangent);
  defineUnary(table, "sin", [](Z z) { return overI(hyperbolicSine(timesI(z))); });
  defineUnary(table, "cos", [](Z z) { return hyperbolicCosine(timesI(z)); });
  defineUnary(table, "tan", [](Z z) { return overI(hyperbolicTangent(timesI(z))); });
  defineUnary(table, "sigmoid",
              [](Z z) { return reciprocal(realLike(z, 1) + exponential({-z.re, -z.im})); });
  defineUnary(table, "isnan", [](Z z) { return isNan(z.re) | isNan(z.im); });
  defineUnary(table, "isinf", isInfinite);
  defineUnary(table, "isfinite", [](Z z) { return isFinite(z.re) & isFinite(z.im); });
  defineUnary(table, "isreal", [](Z z) { return eq(z.im, 0); });
}

void defineMeasures(OperatorTable &table) {
  auto ofPart = [](StringRef name, const Datum &part, std::vector<Datum> options) {
    options.insert(options.begin(), part);
    return callOperator(name, options).tensor();
  };
  for (StringRef name :
       {"linalg_vector_norm", "norm.Scalar", "norm.ScalarOpt_dim", "frobenius_norm.dim"})
    defineComplexForm(table, name, [=](Datum self, Rest options) {
      return ofPart(name, elementwise(magnitude, self), options);
    });
  for (std::string overload : {"", ".dim", ".correction"}) {
    auto variance = [=](const Datum &self, const Rest &options) {
      return ofPart("var" + overload, realPart(self), options) +
             ofPart("var" + overload, imaginaryPart(self), options);
    };
    defineComplexForm(table, "var" + overload, variance);
    defineComplexForm(table, "std" + overload,
                      [=](Datum self, Rest options) { return sqrt(variance(self, options)); });
  }
}

/// Python's arithmetic. A saved script spells even a literal as a sum.
void defineOnNumbers(OperatorTable &table) {
  auto define = [&](StringRef name, auto function) {
    table.define((name + ".{complex,int_complex,complex_int,float_complex,complex_float}").str(),
                 function);
  };
  for (auto [name, combine] : {std::pair{"add", &python::add}, {"sub", &python::subtract}})
    define(name, [combine](Datum a, Datum b) {
      return complexNumber(combine(realPart(a).scalar(), realPart(b).scalar()),
                           combine(imaginaryPart(a).scalar(), imaginaryPart(b).scalar()));
    });
  define("mul", [](Datum a, Datum b) { return elementwise(multiply, a, b); });
  table.define("div.complex", [](Datum a, Datum b) { return elementwise(divide, a, b); });
  table.define("exp.complex", [](Datum z) { return elementwise(exponential, z); });
  table.define("neg.complex", [](Datum z) {
    return complexNumber(python::negative(realPart(z).scalar()),
                         python::negative(imaginaryPart(z).scalar()));
  });
}

} // namespace

void defineComplexArithmetic(OperatorTable &table) {
  defineFunctions(table);
  defineMeasures(table);
  defineOnNumbers(table);
}

} // namespace kiln::ts
