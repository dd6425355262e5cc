// Bessel functions of orders 0 and 1. Their integrals have smooth integrands, on which the midpoint
// rule converges exponentially; Hankel's expansions take over where the integrands grow too sharp.

#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

using enum Function;
using std::numbers::pi;

constexpr double kAsymptoticFrom = 25;
constexpr int kHankelTerms = 14;

/// The middles of `count` equal parts of 0..1.
Tensor midpoints(int64_t count) {
  return (arange(count).to(DType::F64) + 0.5) / static_cast<double>(count);
}

/// Poisson's integral: the mean over `t` in 0..π of `integrand(cos(t)) * (x * sin(t)^2)^order`.
Tensor poissonIntegral(int order, const Tensor &x, llvm::function_ref<Tensor(Tensor)> integrand) {
  Tensor cosine = map(Cos, midpoints(32) * pi);
  if (order == 0)
    return integrand(cosine).mean({-1}, false);
  return x * (integrand(cosine) * (1 - cosine * cosine)).mean({-1}, false);
}

/// Every second term of Hankel's series from `first` on, each `sign` times the one before.
Tensor hankelSeries(int order, const Tensor &x, int first, double sign) {
  std::vector<double> coefficients = {1};
  for (int k = 1; k < kHankelTerms; ++k)
    coefficients.push_back(coefficients.back() * (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k));
  Tensor sum = full({}, 0, x.dtype());
  for (int k = kHankelTerms - 2 + first; k >= 0; k -= 2)
    sum = sum * sign / (x * x) + coefficients[k];
  return first == 0 ? sum : sum / x;
}

/// `|x|`, with the slope 1 at 0, so that the gradients there are those of the positive side.
Tensor folded(const Tensor &x) { return where(lt(x, 0), -x, x); }

Tensor withParity(int order, const Tensor &value, const Tensor &x) {
  return order == 0 ? value : where(lt(x, 0), -value, value);
}

template <int Order>
Tensor besselJ(const Tensor &x) {
  Tensor a = abs(x);
  Tensor near = poissonIntegral(Order, a, [&](Tensor c) { return map(Cos, a.unsqueeze(-1) * c); });
  Tensor phase = a - (2 * Order + 1) * pi / 4;
  Tensor far = hankelSeries(Order, a, 0, -1) * map(Cos, phase) -
               hankelSeries(Order, a, 1, -1) * map(Sin, phase);
  return withParity(Order, where(lt(a, kAsymptoticFrom), near, far * sqrt(2 / pi / a)), x);
}

/// Its integral has ends at which the midpoint rule is slow, so a power series stands in for that.
template <int Order>
Tensor besselY(const Tensor &x) {
  constexpr double kSeriesUpTo = 15;
  constexpr int kTerms = 34;
  std::array<double, kTerms + 1> harmonic{};
  for (int k = 1; k <= kTerms; ++k)
    harmonic[k] = harmonic[k - 1] + 1.0 / k;
  Tensor logarithm = 2 * (log(x / 2) + std::numbers::egamma);
  Tensor ratio = x * x / -4;
  Tensor sum = full({}, 0, x.dtype());
  for (int k = kTerms - 1; k >= 0; --k)
    sum = sum * ratio * (1.0 / ((k + 1) * (k + 1 + Order))) +
          (logarithm - (harmonic[k] + harmonic[k + Order]));
  Tensor near = (Order == 0 ? sum : sum * x / 2 - 2 / x) / pi;
  Tensor phase = x - (2 * Order + 1) * pi / 4;
  Tensor far = hankelSeries(Order, x, 0, -1) * map(Sin, phase) +
               hankelSeries(Order, x, 1, -1) * map(Cos, phase);
  return where(eq(x, 0), -INFINITY, where(lt(x, kSeriesUpTo), near, far * sqrt(2 / pi / x)));
}

/// `I(x) * exp(-|x|)`.
template <int Order>
Tensor scaledBesselI(const Tensor &x) {
  Tensor a = folded(x);
  Tensor near = poissonIntegral(Order, a, [&](Tensor c) { return exp(a.unsqueeze(-1) * (c - 1)); });
  Tensor far = hankelSeries(Order, a, 0, 1) - hankelSeries(Order, a, 1, 1);
  return withParity(Order, where(lt(a, kAsymptoticFrom), near, far / sqrt(2 * pi * a)), x);
}

/// `K(x) * exp(x)`: the integral of `exp(x - x * cosh(t)) * cosh(order * t)` over positive `t`.
template <int Order>
Tensor scaledBesselK(const Tensor &x) {
  constexpr double kNegligibleExponent = 40;
  Tensor reach = 2 * map(Asinh, sqrt(kNegligibleExponent / 2 / x));
  Tensor half = map(Sinh, reach.unsqueeze(-1) * midpoints(256) / 2);
  Tensor rise = 2 * half * half;
  Tensor integrand = exp(-x.unsqueeze(-1) * rise) * (1 + Order * rise);
  return where(eq(x, 0), INFINITY, where(eq(x, INFINITY), 0, reach * integrand.mean({-1}, false)));
}

template <int Order>
void defineOrder(OperatorTable &table) {
  std::string n = std::to_string(Order);
  defineInDouble(table, "special_bessel_j" + n, besselJ<Order>);
  defineInDouble(table, "special_bessel_y" + n, besselY<Order>);
  defineInDouble(table, "special_i" + n + "e", scaledBesselI<Order>);
  defineInDouble(table, "special_{,modified_bessel_}i" + n + (Order == 0 ? " i0" : ""),
                 [](const Tensor &x) { return scaledBesselI<Order>(x) * exp(folded(x)); });
  defineInDouble(table, "special_scaled_modified_bessel_k" + n, scaledBesselK<Order>);
  defineInDouble(table, "special_modified_bessel_k" + n,
                 [](const Tensor &x) { return scaledBesselK<Order>(x) * exp(-x); });
}

} // namespace

void defineBessel(OperatorTable &table) {
  defineOrder<0>(table);
  defineOrder<1>(table);
  defineInDouble(table, "special_spherical_bessel_j0", [](const Tensor &x) {
    return where(eq(x, 0), 1, where(eq(abs(x), INFINITY), 0, map(Sin, x) / x));
  });
}

} // namespace kiln::ts
