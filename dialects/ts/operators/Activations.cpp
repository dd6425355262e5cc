// Activation functions, softmax and dropout.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

Tensor relu(const Tensor &x) {
  requireNotBool(x);
  return maximum(x, 0);
}

Tensor leakyRelu(const Tensor &x, const Element &slope) {
  requireFloat(x);
  return where(gt(x, 0), x, x * slope);
}

Tensor parametricRelu(const Tensor &x, const Tensor &weight) {
  requireSameDType(x, weight);
  if (weight.rank() > 1)
    reject("the weight must be a scalar or a vector");
  if (weight.numel() == 1 || x.rank() < 2)
    return leakyRelu(x, withShape(weight.flatten(), {1}, "the weight").squeeze(0));
  return leakyRelu(x, withShape(weight, {x.size(1)}, "the weight").along(1, x.rank()));
}

Tensor hardSigmoid(const Tensor &x) {
  requireFloat(x);
  return clamp(x + 3, 0, 6) / 6;
}

void definePiecewiseLinear(OperatorTable &table) {
  table.define("relu", Promotion::Exact, [](Operand x) { return relu(x); });
  table.define("relu6", Promotion::Exact, [](Operand x) { return minimum(relu(x), 6); });
  table.define("leaky_relu", Promotion::Arithmetic,
               [](Operand x, Coefficient slope) { return leakyRelu(x, slope); });
  table.defineDense("prelu", parametricRelu);
  table.define("rrelu", Promotion::Arithmetic,
               [](Operand x, Coefficient low, Coefficient high, bool training, Ignored) {
                 if (training)
                   refuseTraining("rrelu");
                 return leakyRelu(x, (low + high) / 2);
               });
  table.define("hardsigmoid", Promotion::Arithmetic, [](Operand x) { return hardSigmoid(x); });
  table.define("hardswish", Promotion::Arithmetic, [](Operand x) { return x * hardSigmoid(x); });
  table.define("hardtanh", Promotion::Exact, [](Operand x, Scalar low, Scalar high) {
    requireNotBool(x);
    return clamp(x, low.toChecked(x.dtype()), high.toChecked(x.dtype()));
  });
  table.define("threshold", Promotion::Arithmetic, [](Operand x, Scalar limit, Scalar value) {
    requireNotBool(x);
    return where(le(x, limit.toChecked(x.dtype())), value.toChecked(x.dtype()), x);
  });
  table.define("hardshrink", Promotion::Exact, [](Operand x, Coefficient limit) {
    requireFloat(x);
    return where(le(abs(x), limit), 0, x);
  });
  table.define("softshrink", Promotion::Arithmetic, [](Operand x, Coefficient limit) {
    requireFloat(x);
    if (limit.splat().value_or(0) < 0)
      reject("lambda must not be negative");
    return x - clamp(x, -limit, limit);
  });
}

Tensor gelu(const Operand &x, const std::string &approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  requireFloat(x);
  if (approximate == "tanh")
    return x * 0.5 * (1 + tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi)));
  if (approximate != "none")
    reject("unknown approximation '" + approximate + "'");
  return x * 0.5 * (1 + erf(x * (sqrt2 / 2)));
}

/// `exp(x) - 1` for `x <= 0`, exact near 0, in functions that have vector code.
Tensor expMinusOne(const Tensor &x) {
  Tensor half = tanh(x / 2);
  return 2 * half / (1 - half);
}

Tensor exponentialLinear(const Tensor &x, const Element &alpha, const Element &inputScale) {
  requireFloat(x);
  Tensor scaled = x * inputScale;
  return where(gt(x, 0), x, alpha * where(gt(scaled, 1), exp(scaled) - 1, expMinusOne(scaled)));
}

/// `x * tanh(log(1 + exp(x)))`, with one exponential.
Tensor mish(const Operand &x) {
  constexpr double kSaturated = 20;
  Tensor grown = exp(minimum(x, kSaturated));
  Tensor numerator = grown * (grown + 2);
  return x * (numerator / (numerator + 2));
}

/// Without `abs` and `minimum`, whose kinks would spoil the second derivative at 0.
Tensor logSigmoid(const Operand &x) {
  Tensor isNegative = lt(x, 0);
  return where(isNegative, x, 0) - map(Function::Log1p, exp(where(isNegative, x, -x)));
}

Tensor gatedLinear(const Operand &x, int64_t dim) {
  require(equal(mod(x.size(dim), 2), 0), "cannot halve a size of {0}", {x.size(dim)});
  Size half = floorDiv(x.size(dim), 2);
  return x.slice(dim, 0, half) * sigmoid(x.slice(dim, half, half));
}

void defineSmooth(OperatorTable &table) {
  table.define("gelu", Promotion::Arithmetic, gelu);
  table.define("silu", Promotion::Arithmetic, [](Operand x) { return x * sigmoid(x); });
  table.define("mish", Promotion::Arithmetic, mish);
  table.define("glu", Promotion::Arithmetic, gatedLinear);
  table.define("elu", Promotion::Arithmetic,
               [](Operand x, Coefficient alpha, Coefficient scale, Coefficient inputScale) {
                 return scale.scale(exponentialLinear(x, alpha, inputScale));
               });
  table.define("celu", Promotion::Arithmetic, [](Operand x, Coefficient alpha) {
    if (alpha.splat() == 0)
      reject("alpha must not be zero");
    return exponentialLinear(x, alpha, 1 / alpha);
  });
  table.define("selu", Promotion::Arithmetic,
               [](Operand x) { return kSeluScale * exponentialLinear(x, kSeluAlpha, 1); });
  table.define("softplus", Promotion::Arithmetic,
               [](Operand x, Coefficient beta, Coefficient limit) {
                 return where(gt(x * beta, limit), x, map(Function::Log1p, exp(x * beta)) / beta);
               });
  table.define("log_sigmoid", Promotion::Arithmetic, logSigmoid);
}

Tensor logSoftmax(const Tensor &x, int64_t dim) {
  requireFloat(x);
  Tensor shifted = x - x.reduce(Combiner::Max, {dim});
  return shifted - log(exp(shifted).sum({dim}));
}

/// `internal` is the form whose last argument asks for an `f32` result.
void defineSoftmax(OperatorTable &table, llvm::StringRef names, llvm::StringRef internal,
                   Tensor (*function)(const Tensor &, int64_t)) {
  auto apply = [function](Tensor self, int64_t dim, std::optional<DType> dtype) {
    Tensor x = self.to(dtype.value_or(self.dtype()));
    return function(x.widen(), dim).to(x.dtype());
  };
  table.defineDense(names, apply);
  if (!internal.empty())
    table.defineDense(internal, [apply](Tensor self, int64_t dim, bool widens) {
      return apply(widens ? self.widen() : self, dim, std::nullopt);
    });
}

Datum dropout(const Tensor &self, const Scalar &probability, bool train) {
  if (train && probability.constant() != 0)
    refuseTraining("dropout");
  return Datum::itself(self);
}

} // namespace

void defineActivations(OperatorTable &table) {
  definePiecewiseLinear(table);
  defineSmooth(table);
  defineSoftmax(table, "softmax.int special_softmax", "_softmax",
                [](const Tensor &x, int64_t dim) { return softmax(x, dim); });
  defineSoftmax(table, "_safe_softmax", "",
                [](const Tensor &x, int64_t dim) { return softmax(x, dim, /*safe=*/true); });
  defineSoftmax(table, "log_softmax.int special_log_softmax", "_log_softmax", logSoftmax);
  table.define("{,feature_}{,alpha_}dropout", dropout);
  table.defineDense("native_dropout", [](Tensor self, Scalar chance, std::optional<bool> train) {
    dropout(self, chance, train.value_or(true));
    return std::pair(self, full(self.shape(), 1, DType::Bool));
  });
  table.defineDense("_safe_softmax", [](Tensor self, int64_t dim, OptionalDType dtype) {
    Tensor x = self.to(dtype.value_or(self.dtype()));
    requireFloat(x);
    return softmax(x.widen(), dim, /*safe=*/true).to(x.dtype());
  });
}

} // namespace kiln::ts
