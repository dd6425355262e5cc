// Activation functions, softmax and dropout.

#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

Tensor gelu(const Operand &x, const std::string &approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  requireFloat(x);
  if (approximate == "tanh")
    return x * 0.5 * (1 + tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi)));
  if (approximate != "none")
    reject("unknown approximation '" + approximate + "'");
  return x * 0.5 * (1 + erf(x * (sqrt2 / 2)));
}

Tensor hardSigmoid(const Tensor &x) {
  requireFloat(x);
  return clamp(x + 3, 0, 6) / 6;
}

Tensor relu(const Tensor &x) {
  if (x.dtype() == DType::Bool)
    reject("not defined for bool tensors");
  return maximum(x, 0);
}

Tensor logSoftmax(const Tensor &x, int64_t dim) {
  requireFloat(x);
  Tensor shifted = x - x.reduce(Combiner::Max, {dim});
  return shifted - log(exp(shifted).sum({dim}));
}

Datum dropout(const Tensor &self, const Scalar &probability, bool train) {
  if (train && probability.constant() != 0)
    unsupported("dropout in training mode; call .eval() on the model and trace it again");
  return Datum::itself(self);
}

} // namespace

void defineActivations(OperatorTable &table) {
  table.define("relu", Promotion::Exact, [](Operand x) { return relu(x); });
  table.define("relu6", Promotion::Exact, [](Operand x) { return minimum(relu(x), 6); });
  table.define("gelu", Promotion::Arithmetic, gelu);
  table.define("silu", Promotion::Arithmetic, [](Operand x) { return x * sigmoid(x); });
  table.define("hardsigmoid", Promotion::Arithmetic, [](Operand x) { return hardSigmoid(x); });
  table.define("hardswish", Promotion::Arithmetic, [](Operand x) { return x * hardSigmoid(x); });
  table.define("hardtanh", Promotion::Exact, [](Operand x, Scalar low, Scalar high) {
    if (x.dtype() == DType::Bool)
      reject("not defined for bool tensors");
    return clamp(x, low.toChecked(x.dtype()), high.toChecked(x.dtype()));
  });
  table.define("leaky_relu", Promotion::Arithmetic, [](Operand x, Coefficient slope) {
    requireFloat(x);
    return where(gt(x, 0), x, x * slope);
  });

  table
      .define("softmax.int special_softmax",
              [](Tensor self, int64_t dim, std::optional<DType> dtype) {
                Tensor x = self.to(dtype.value_or(self.dtype()));
                return softmax(x.widen(), dim).to(x.dtype());
              })
      .dense();
  table
      .define("log_softmax.int special_log_softmax",
              [](Tensor self, int64_t dim, std::optional<DType> dtype) {
                Tensor x = self.to(dtype.value_or(self.dtype()));
                return logSoftmax(x.widen(), dim).to(x.dtype());
              })
      .dense();
  table.define("{,feature_}{,alpha_}dropout", dropout);
}

} // namespace kiln::ts
