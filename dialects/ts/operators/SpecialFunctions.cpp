// Relatives of the gamma function and of the error function, and orthogonal polynomials.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

using enum Function;
using std::numbers::pi, std::numbers::sqrt2, std::numbers::inv_sqrtpi;

/// B(2), B(4), ...
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};
/// The asymptotic series are exact in `f64` once their argument is moved up by this much.
constexpr int kShift = 12;

/// `x`, `x + 1`, ... as a new last dimension.
Tensor successors(const Tensor &x) { return x.unsqueeze(-1) + arange(kShift).to(x.dtype()); }
Tensor isPole(const Tensor &x) { return le(x, 0) & eq(x, floor(x)); }

Tensor digamma(const Tensor &x) {
  Tensor positive = where(lt(x, 0), 1 - x, x);
  Tensor far = positive + kShift;
  Tensor series = full({}, 0, x.dtype());
  for (size_t k = kBernoulli.size(); k > 0; --k)
    series = (series + kBernoulli[k - 1] / (2.0 * k)) / (far * far);
  Tensor value = log(far) - 0.5 / far - series - (1 / successors(positive)).sum({-1}, false);
  Tensor reflected = where(isPole(x), NAN, value - pi / map(Tan, pi * (x - map(Trunc, x))));
  return where(lt(x, 0), reflected, where(eq(x, 0), -1 / x, value));
}

/// Hurwitz's zeta function for a positive `q`, by the Euler-Maclaurin formula.
Tensor zetaOfPositive(const Tensor &s, const Tensor &q) {
  Tensor far = q + kShift;
  Tensor tail = far / (s - 1) + 0.5;
  Tensor factor = s / far / 2;
  for (auto [k, bernoulli] : llvm::enumerate(kBernoulli)) {
    double order = 2.0 * k + 2;
    tail = tail + bernoulli * factor;
    factor = factor * (s + (order - 1)) * (s + order) / (far * far * ((order + 1) * (order + 2)));
  }
  Tensor scale = map(Pow, far, -s);
  return map(Pow, successors(q), -s.unsqueeze(-1)).sum({-1}, false) +
         where(eq(scale, 0), 0, scale * tail);
}

Tensor zeta(const Tensor &s, const Tensor &q) {
  Tensor fraction = q - floor(q);
  // The terms below zero are finitely many: a difference of two infinite sums.
  Tensor below = map(Pow, -1, s) * (zetaOfPositive(s, 1 - fraction) - zetaOfPositive(s, 1 - q));
  Tensor value = zetaOfPositive(s, where(lt(q, 0), fraction, q)) + where(lt(q, 0), below, 0);
  return where(lt(s, 1), NAN, where(eq(s, 1) | isPole(q), INFINITY, value));
}

Tensor polygamma(int64_t order, const Operand &self) {
  if (order < 0)
    reject("the order must not be negative");
  Tensor x = self.to(DType::F64);
  if (order == 0)
    return digamma(x).to(self.dtype());
  Tensor s = tensorOf(order + 1, DType::F64);
  if (order > 1)
    return ((order % 2 ? 1 : -1) * std::tgamma(order + 1.0) * zeta(s, x)).to(self.dtype());
  // PyTorch takes this sine in the input's precision, which leaves its poles finite.
  Tensor sine = map(Sin, self * pi).to(DType::F64);
  Tensor value = zetaOfPositive(s, where(lt(x, 0.5), 1 - x, x));
  return where(lt(x, 0.5), pi * pi / (sine * sine) - value, value).to(self.dtype());
}

Tensor multivariateLogGamma(const Operand &x, int64_t dimension) {
  if (dimension < 1 || x.givenDType() == DType::Bool)
    reject("expected a positive dimension, and no bools");
  Tensor terms = map(Lgamma, x.unsqueeze(-1) - arange(dimension).to(x.dtype()) / 2);
  return terms.sum({-1}, false) + dimension * (dimension - 1) * std::log(pi) / 4;
}

Tensor polynomialAt(const Tensor &x, std::initializer_list<double> ascending) {
  Tensor sum = full({}, 0, x.dtype());
  for (double coefficient : llvm::reverse(ascending))
    sum = sum * x + coefficient;
  return sum;
}

/// The lower and the upper regularised incomplete gamma function for a large `a`, by Temme's
/// uniform expansion about the normal distribution.
TensorPair incompleteGammaOfLarge(const Tensor &a, const Tensor &x) {
  Tensor excess = (x - a) / a;
  Tensor exponent = maximum(excess - map(Log1p, excess), 0);
  Tensor eta = map(Copysign, sqrt(2 * exponent), excess);
  // Further out, its factor is zero.
  Tensor near = clamp(eta, -2, 2);
  Tensor series = polynomialAt(near, {-1.0 / 3, 1.0 / 12, -2.0 / 135, 1.0 / 864, 1.0 / 2835,
                                      -139.0 / 777600, 1.0 / 25515}) +
                  (polynomialAt(near, {-1.0 / 540, -1.0 / 288, 1.0 / 378}) + 25.0 / 6048 / a) / a;
  Tensor correction = exp(-a * exponent) / sqrt(2 * pi * a) * series;
  Tensor z = eta * sqrt(a / 2);
  return {map(Erfc, -z) / 2 - correction, map(Erfc, z) / 2 + correction};
}

/// The same for a moderate `a`: the lower one's power series, or beyond the mode the upper one's
/// continued fraction. Both are summed from their far end.
TensorPair incompleteGammaOfModerate(const Tensor &a, const Tensor &x) {
  Tensor isEarly = lt(x, a + 1);
  Size terms = greatestOf(where(gt(a, 0), 9 * sqrt(a), 0).to(DType::I64)) + 100;
  Tensor start = where(isEarly, 1, x - a + tensorOf(2 * terms + 1, DType::F64));
  Tensor sum = iterate(terms, {start}, [&](const Size &index, const Tensors &rest) -> Tensors {
    Tensor k = tensorOf(terms - index, DType::F64);
    return {where(isEarly, 1 + rest[0] * x / (a + k), x - a + (2 * k - 1) + k * (a - k) / rest[0])};
  })[0];
  Tensor factor = exp(a * log(x) - x - map(Lgamma, a));
  Tensor part = where(isEarly, factor * sum / a, factor / sum);
  return {where(isEarly, part, 1 - part), where(isEarly, 1 - part, part)};
}

template <bool IsUpper>
Tensor incompleteGamma(const Operand &order, const Operand &limit) {
  constexpr double kLargeFrom = 1000;
  Tensor a = order.to(DType::F64);
  Tensor x = limit.to(DType::F64);
  Tensor value = where(lt(a, kLargeFrom),
                       std::get<IsUpper>(incompleteGammaOfModerate(minimum(a, kLargeFrom), x)),
                       std::get<IsUpper>(incompleteGammaOfLarge(a, x)));
  Tensor holdsAll = eq(a, 0) | eq(x, INFINITY);
  Tensor holdsNone = eq(x, 0) | eq(a, INFINITY);
  value = where(holdsAll | holdsNone, (IsUpper ? holdsNone : holdsAll).to(DType::F64), value);
  Tensor isUndefined = lt(a, 0) | lt(x, 0) | (eq(a, 0) & isNan(x)) | (holdsAll & holdsNone);
  return where(isUndefined, NAN, value).to(order.dtype());
}

Tensor normalProbability(const Tensor &x) { return map(Erfc, x / -sqrt2) / 2; }

Tensor scaledErfc(const Tensor &x) {
  Tensor r = 0.5 / (x * x);
  Tensor series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))));
  return where(gt(x, 25), series * inv_sqrtpi / x, exp(x * x) * map(Erfc, x));
}

Tensor logNormalProbability(const Tensor &x) {
  return where(lt(x, -1), log(scaledErfc(x / -sqrt2) / 2) - x * x / 2,
               map(Log1p, -normalProbability(-x)));
}

/// The normal quantile of `p <= 1/2`. Newton's method on the concave logarithm always converges.
Tensor lowerQuantile(const Tensor &p) {
  constexpr int kSteps = 7;
  Tensor target = log(p);
  Tensors x = iterate(kSteps, {-sqrt(-2 * target)}, [&](const Size &, const Tensors &x) -> Tensors {
    Tensor scaled = scaledErfc(x[0] / -sqrt2);
    Tensor error = log(scaled / 2) - x[0] * x[0] / 2 - target;
    return {x[0] - error * scaled * std::sqrt(pi / 2)};
  });
  return where(eq(p, 0), -INFINITY, where(eq(p, 0.5), 0, x[0]));
}

Tensor normalQuantile(const Tensor &p) {
  return map(Copysign, lowerQuantile(minimum(p, 1 - p)), p - 0.5);
}

Tensor inverseErf(const Tensor &x) {
  Tensor series = x * (1 + x * x * (pi / 12 + x * x * (7 * pi * pi / 480))) / (2 * inv_sqrtpi);
  return where(lt(abs(x), 1e-2), series, map(Copysign, lowerQuantile((1 - abs(x)) / 2) / sqrt2, x));
}

/// A family of polynomials `p(k)`, where `p(0)` is 1.
struct Recurrence {
  Tensor (*first)(const Tensor &x);
  /// `p(k + 1)`, from `p(k)` and `p(k - 1)`.
  Tensor (*next)(const Tensor &x, const Tensor &k, const Tensor &last, const Tensor &before);
};

Tensor polynomial(const Recurrence &recurrence, const Tensor &x, const Tensor &order) {
  Shape shape = broadcastShapes(x.shape(), order.shape());
  Tensor degree = order.to(DType::I64);
  Size highest = greatestOf(degree, 1);
  Tensors start = {recurrence.first(x).expand(shape), full(shape, 1, x.dtype())};
  Tensors end = iterate(highest - 1, start, [&](const Size &index, const Tensors &p) -> Tensors {
    Tensor next = recurrence.next(x, tensorOf(index + 1, x.dtype()), p[0], p[1]);
    return {where(lt(tensorOf(index + 1), degree), next, p[0]), p[0]};
  });
  return where(gt(degree, 0), end[0], eq(degree, 0).to(x.dtype()));
}

void definePolynomials(OperatorTable &table) {
  using In = const Tensor &;
  auto define = [&](const std::string &name, Recurrence recurrence, bool shifted = false) {
    table.define("special_" + name + "{,.x_scalar,.n_scalar}", Promotion::Float,
                 [=](Operand x, Operand order) {
                   return polynomial(recurrence, shifted ? x + x - 1 : Tensor(x), order);
                 });
  };
  auto chebyshev = [](In x, In, In last, In before) { return 2 * x * last - before; };
  for (bool shifted : {false, true}) {
    std::string name = shifted ? "shifted_chebyshev_polynomial_" : "chebyshev_polynomial_";
    define(name + "t", {[](In x) { return x; }, chebyshev}, shifted);
    define(name + "u", {[](In x) { return 2 * x; }, chebyshev}, shifted);
    define(name + "v", {[](In x) { return 2 * x - 1; }, chebyshev}, shifted);
    define(name + "w", {[](In x) { return 2 * x + 1; }, chebyshev}, shifted);
  }
  define("hermite_polynomial_h",
         {[](In x) { return 2 * x; },
          [](In x, In k, In last, In before) { return 2 * x * last - 2 * k * before; }});
  define("hermite_polynomial_he",
         {[](In x) { return x; },
          [](In x, In k, In last, In before) { return x * last - k * before; }});
  define("laguerre_polynomial_l", {[](In x) { return 1 - x; },
                                   [](In x, In k, In last, In before) {
                                     return ((2 * k + (1 - x)) * last - k * before) / (k + 1);
                                   }});
  define("legendre_polynomial_p", {[](In x) { return x; },
                                   [](In x, In k, In last, In before) {
                                     return ((2 * k + 1) * x * last - k * before) / (k + 1);
                                   }});
}

} // namespace

void defineSpecialFunctions(OperatorTable &table) {
  defineInDouble(table, "digamma special_{digamma,psi}", digamma);
  table.define("polygamma special_polygamma", Promotion::Float, polygamma);
  table.define("mvlgamma special_multigammaln", Promotion::Float, multivariateLogGamma);
  table.define(
      "special_zeta{,.self_scalar,.other_scalar}", Promotion::Float,
      [](Operand s, Operand q) { return zeta(s.to(DType::F64), q.to(DType::F64)).to(s.dtype()); });
  table.define("igamma special_gammainc", Promotion::Float, incompleteGamma<false>);
  table.define("igammac special_gammaincc", Promotion::Float, incompleteGamma<true>);
  table.define("special_entr", Promotion::Float, [](Operand x) {
    return where(lt(x, 0), -INFINITY, where(eq(x, 0), 0, -x * log(x)));
  });
  defineInDouble(table, "special_erfcx", scaledErfc);
  defineInDouble(table, "erfinv special_erfinv", inverseErf);
  defineInDouble(table, "special_ndtr", normalProbability);
  defineInDouble(table, "special_log_ndtr", logNormalProbability);
  defineInDouble(table, "special_ndtri", normalQuantile);
  definePolynomials(table);
}

} // namespace kiln::ts
