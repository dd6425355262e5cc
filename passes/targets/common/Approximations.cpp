// Unless they are a series, the coefficients are minimax fits for relative error, found by Lawson's
// iteration.

#include "passes/targets/common/Approximations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <numbers>

namespace kiln {
namespace {

/// `coefficients` start with the constant term.
Number polynomial(const Number &x, llvm::ArrayRef<double> coefficients) {
  Number sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum.mulAdd(x, x.like(coefficient));
  return sum;
}

/// An odd function that rounds to ±1 from `limit` on, as `x * P(x²) / Q(x²)`.
Number saturating(const Number &x, double limit, llvm::ArrayRef<double> numerator,
                  llvm::ArrayRef<double> denominator) {
  Number square = x * x;
  Number ratio = x * (polynomial(square, numerator) / polynomial(square, denominator));
  Number sign = x.like(1).apply<mlir::math::CopySignOp>(x);
  return (square > limit * limit).select(sign, ratio.clamp(-1, 1));
}

/// `exp(x) = mantissa * 2^exponent`.
struct Exponential {
  Number mantissa;
  Number exponent;
};

Exponential splitExp(const Number &x) {
  // Adding the shifter rounds to an integer and leaves it in the low bits.
  constexpr double kShifter = 0x1.8p23;
  constexpr double kLn2High = 0x1.62e4p-1;
  Number shifted = x.mulAdd(x.like(std::numbers::log2e), x.like(kShifter));
  Number n = shifted - kShifter;
  Number r = n.mulAdd(x.like(kLn2High - std::numbers::ln2), n.mulAdd(x.like(-kLn2High), x));
  return {
      polynomial(r, {1, 1, 0.499999934, 0.166665205, 0.0416683905, 0.00836873826, 0.00138145294}),
      shifted.bits() - x.like(kShifter).bits()};
}

Number twoTo(const Number &exponent) { return ((exponent + 127) << 23).asFloat32(); }

} // namespace

Number approximateExp(const Number &x) {
  // Masks give many results of zero, and reaching those by underflow is slow on some CPUs.
  Number vanishes = x < -104;
  auto [mantissa, exponent] = splitExp(vanishes.select(x.like(0), (x > 89).select(x.like(89), x)));
  // Two factors reach the subnormal numbers and infinity, which one cannot.
  Number half = exponent >> 1;
  return vanishes.select(x.like(0), mantissa * twoTo(half) * twoTo(exponent - half));
}

Number approximateExpOfNegative(const Number &x) {
  constexpr double kLowest = -87;
  Number vanishes = x < kLowest;
  auto [mantissa, exponent] = splitExp(vanishes.select(x.like(kLowest), x));
  return vanishes.select(x.like(0), mantissa * twoTo(exponent));
}

Number approximateSigmoid(const Number &x) {
  // Halving both sides keeps the power of two finite until the result vanishes, at the upper limit.
  auto [mantissa, exponent] = splitExp((-x).clamp(-80, 89.3));
  return x.like(0.5) / mantissa.mulAdd(twoTo(exponent - 1), x.like(0.5));
}

Number approximateLog(const Number &x, double base) {
  // `x = (1 + f) * 2^exponent`, where `1 + f` is between the square roots of 1/2 and 2.
  Number isSubnormal = x < 0x1p-126;
  Number bits = isSubnormal.select(x * 0x1p23, x).bits();
  Number shift = (bits - x.like(std::numbers::sqrt2 / 2).bits()) >> 23;
  Number f = (bits - (shift << 23)).asFloat32() - 1;
  Number exponent = isSubnormal.select(shift - 23, shift)
                        .convert<mlir::arith::SIToFPOp>(mlir::getElementTypeOrSelf(x.type()));
  // The series of `2 * atanh(s)`, arranged so that its largest term has no rounding error.
  Number s = f / (f + 2);
  Number square = s * s;
  Number rest = s * (square * polynomial(square, {2. / 3, 2. / 5, 2. / 7, 2. / 9}) - f);
  // The high part of the factor is short enough for its product to be exact.
  double scale = 1 / std::log(base), ofTwo = std::numbers::ln2 * scale;
  double high = std::round(ofTwo * 0x1p16) * 0x1p-16;
  Number small = rest.mulAdd(x.like(scale), exponent * (ofTwo - high));
  Number result = exponent.mulAdd(x.like(high), f.mulAdd(x.like(scale), small));
  Number beyond = x.equals(0).select(x.like(-INFINITY), (x < 0).select(x.like(NAN), x));
  return ((x > 0) & (x < INFINITY)).select(result, beyond);
}

Number approximateErf(const Number &x) {
  return saturating(
      x, 3.92,
      {1.12837915, 0.190407434, 0.0527488544, 0.00376565959, 0.000284883876, 2.05008216e-06},
      {1, 0.502076936, 0.114109515, 0.0149693015, 0.00116254623, 3.80917226e-05});
}

Number approximateTanh(const Number &x) {
  return saturating(x, 9.02, {1, 0.13379717, 0.00349403353, 2.05834652e-05, 1.33190512e-08},
                    {1, 0.467130323, 0.0258710692, 0.000328309119, 7.76201066e-07});
}

} // namespace kiln
