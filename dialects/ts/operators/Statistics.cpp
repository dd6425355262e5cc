// Variance and covariance.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// The variance or the standard deviation, and the mean.
TensorPair spreadAndMean(bool takesRoot, const Tensor &self, const Dims &dims,
                         const Scalar &correction, bool keep) {
  requireFloat(self);
  Tensor x = self.widen();
  Ints reduced = reducedDims(x, dims);
  Size count = 1;
  for (int64_t dim : reduced)
    count *= x.size(dim);
  Tensor mean = x.mean(reduced);
  Tensor deviation = x - mean;
  Tensor freedom = maximum(tensorOf(count, x.dtype()) - correction.to(x.dtype()), 0);
  Tensor variance = (deviation * deviation).sum(reduced, keep) / freedom;
  return {(takesRoot ? sqrt(variance) : variance).to(self.dtype()),
          mean.reshape(variance.shape()).to(self.dtype())};
}

void defineSpread(OperatorTable &table, const std::string &name, bool takesRoot, bool givesMean) {
  // `unbiased` is a correction of 0 or 1.
  auto spread = [=](Tensor self, Dims dims, std::optional<Scalar> correction, bool keep) {
    TensorPair results =
        spreadAndMean(takesRoot, self, dims, correction.value_or(Scalar::integer(1)), keep);
    return givesMean ? toDatum(results) : toDatum(results.first);
  };
  table.defineDense(name + ".{correction,dim}", spread);
  table.defineDense(name, [=](Tensor self, Scalar unbiased) {
    return spread(self, std::nullopt, unbiased, false);
  });
}

/// Drops the dimensions of a matrix of one element.
Tensor squeezeSingle(const Tensor &matrix) {
  return decide(equal(matrix.size(0), 1)) ? matrix.reshape({}) : matrix;
}

Tensor covariance(const Tensor &self, const Size &correction, const OptionalTensor &frequencies,
                  const OptionalTensor &reliabilities) {
  requireNotBool(self);
  requireMostRank(self, 2);
  DType dtype = promoteTypes(self.dtype(), reliabilities.value_or(self).dtype());
  if (!isFloat(dtype))
    dtype = defaultDType();
  Tensor x = (self.rank() == 2 ? self : self.reshape({1, self.numel()})).to(dtype).widen();
  auto weightsOf = [&](const OptionalTensor &given) {
    if (!given)
      return full({x.size(1)}, 1, x.dtype());
    requireAll(ge(*given, 0), "weights must not be negative");
    return withShape(atLeastVector(*given), {x.size(1)}, "a vector of weights").to(x.dtype());
  };
  if ((frequencies && !isInteger(frequencies->dtype())) ||
      (reliabilities && !isFloat(reliabilities->dtype())))
    reject("fweights must be integers, and aweights floats");
  Tensor reliability = weightsOf(reliabilities);
  Tensor weights = weightsOf(frequencies) * reliability;
  Tensor total = weights.sum({0});
  if (frequencies || reliabilities)
    requireAll(ne(total, 0), "the weights add up to zero");
  Tensor lost = tensorOf(correction, x.dtype());
  if (reliabilities)
    lost = lost * (weights * reliability).sum({0}) / total;
  Tensor centered = x - (x * weights).sum({1}) / total;
  Tensor products = matmul(centered, (centered * weights).transpose());
  return squeezeSingle(products / maximum(total - lost, 0)).to(dtype);
}

Tensor correlation(const Tensor &self) {
  Tensor c = covariance(self, 1, std::nullopt, std::nullopt);
  if (c.rank() == 0)
    return c / c;
  Tensor deviations = sqrt(call("diagonal", c, 0, 0, 1));
  return clamp(c / deviations.unsqueeze(1) / deviations, -1, 1);
}

} // namespace

void defineStatistics(OperatorTable &table) {
  defineSpread(table, "var", /*takesRoot=*/false, /*givesMean=*/false);
  defineSpread(table, "std", /*takesRoot=*/true, /*givesMean=*/false);
  defineSpread(table, "var_mean", /*takesRoot=*/false, /*givesMean=*/true);
  defineSpread(table, "std_mean", /*takesRoot=*/true, /*givesMean=*/true);
  table.defineDense("cov", covariance);
  table.defineDense("corrcoef", correlation);
}

} // namespace kiln::ts
