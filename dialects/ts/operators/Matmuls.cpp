// Matrix products and attention.

#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// A product of two matrices, or of two batches of them, with no broadcasting.
Tensor productOfRank(int64_t rank, const Tensor &lhs, const Tensor &rhs) {
  if (lhs.rank() != rank || rhs.rank() != rank)
    reject("expected two tensors of {0} dimensions", {rank});
  if (rank != 3)
    return matmul(lhs, rhs);
  return matmul(lhs, withShape(rhs, {lhs.size(0), rhs.size(1), rhs.size(2)}, "the second batch"));
}

/// `beta * self + alpha * product`. A `beta` of 0 ignores `self`, NaN included.
Tensor addProduct(int64_t rank, const Tensor &self, const Tensor &lhs, const Tensor &rhs,
                  const Scalar &beta, const Scalar &alpha) {
  requireSameDType(self, lhs);
  auto scaled = [](const Tensor &x, const Scalar &factor) {
    return factor.constant() == 1 ? x : x * factor.to(x.dtype());
  };
  Tensor result = scaled(productOfRank(rank, lhs, rhs), alpha);
  Tensor addend = scaled(self.widen(), beta).expand(result.shape());
  return (decide(beta.toBool()) ? result + addend : result).to(self.dtype());
}

/// Repeats each head, so that `keys` has as many as `query`.
Tensor shareHeads(const Tensor &keys, const Tensor &query) {
  Size heads = query.size(-3);
  require(equal(mod(heads, keys.size(-3)), 0), "{0} heads cannot be shared among {1}",
          {keys.size(-3), heads});
  Tensor spaced = keys.unsqueeze(-3);
  Shape shape = spaced.shape();
  shape.end()[-3] = floorDiv(heads, keys.size(-3));
  return spaced.expand(shape).flatten(-4, -3);
}

Tensor attention(const Tensor &query, Tensor key, Tensor value, std::optional<Tensor> mask,
                 double dropout, bool causal, const std::optional<Scalar> &scale, bool grouped) {
  if (dropout != 0)
    unsupported("dropout in training mode; call .eval() on the model and trace it again");
  requireFloat(query);
  requireSameDType(query, value);
  if (grouped) {
    key = shareHeads(key, query);
    value = shareHeads(value, query);
  }
  Scalar factor =
      scale ? *scale : python::power(Scalar::integer(query.size(-1)), Scalar::real(-0.5));
  Tensor scores = matmul(query, key.transpose());
  DType dtype = scores.dtype();
  scores = scores * factor.to(dtype);

  if (causal) {
    if (mask)
      reject("a mask cannot be given with is_causal");
    Shape shape = {scores.size(-2), scores.size(-1)};
    mask = le(iota(shape, 1), iota(shape, 0));
  }
  if (mask && mask->dtype() == DType::Bool)
    mask = where(*mask, full({}, 0, dtype), -INFINITY);
  if (mask) {
    requireFloat(*mask);
    scores = scores + mask->to(dtype).expand(scores.shape());
  }
  return matmul(softmax(scores, -1, /*safe=*/true).to(query.dtype()), value).to(query.dtype());
}

std::pair<Tensor, Tensor> lstmCell(const Tensor &input, const std::vector<Tensor> &state,
                                   const Tensor &inputWeight, const Tensor &hiddenWeight,
                                   const std::optional<Tensor> &inputBias,
                                   const std::optional<Tensor> &hiddenBias) {
  if (state.size() != 2 || input.rank() != 2)
    reject("expected a matrix and two hidden states");
  Size width = hiddenWeight.size(1);
  Tensor hidden = withShape(state[0], {input.size(0), width}, "the hidden state");
  Tensor cell = withShape(state[1], hidden.shape(), "the cell state");
  Tensor gates = linear(input, inputWeight, inputBias) + linear(hidden, hiddenWeight, hiddenBias);
  gates = withShape(gates, {input.size(0), 4 * width}, "the gates");
  auto gate = [&](int index) { return gates.slice(1, index * width, width); };
  cell = sigmoid(gate(1)) * cell.widen() + sigmoid(gate(0)) * tanh(gate(2));
  return {(sigmoid(gate(3)) * tanh(cell)).to(input.dtype()), cell.to(input.dtype())};
}

} // namespace

void defineMatmuls(OperatorTable &table) {
  table
      .define("matmul linalg_matmul",
              [](Tensor lhs, Tensor rhs) { return matmul(lhs, rhs).to(lhs.dtype()); })
      .dense();
  table
      .define("linear",
              [](Tensor input, Tensor weight, std::optional<Tensor> bias) {
                return linear(input, weight, bias).to(input.dtype());
              })
      .dense();
  for (auto [name, rank] : {std::pair{"dot", 1}, {"mm", 2}, {"bmm", 3}})
    table
        .define(name, [rank](Tensor lhs,
                             Tensor rhs) { return productOfRank(rank, lhs, rhs).to(lhs.dtype()); })
        .dense();
  for (auto [name, rank] : {std::pair{"addmm", 2}, {"baddbmm", 3}})
    table
        .define(name,
                [rank](Tensor self, Tensor lhs, Tensor rhs, Scalar beta, Scalar alpha) {
                  return addProduct(rank, self, lhs, rhs, beta, alpha);
                })
        .dense();
  table.define("scaled_dot_product_attention", attention);
  table.define("lstm_cell", lstmCell).dense();
}

} // namespace kiln::ts
