// Sums, extremes and running totals.

#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Dims = std::optional<Ints>;
using OptionalDType = std::optional<DType>;

/// `self` in the dtype of its sum: bools and integers accumulate in `i64`.
Tensor accumulated(const Tensor &self, OptionalDType dtype) {
  return self.to(dtype.value_or(isFloat(self.dtype()) ? self.dtype() : DType::I64));
}

Tensor total(Combiner combiner, const Tensor &self, const Dims &dims, bool keep,
             OptionalDType dtype) {
  Tensor x = accumulated(self, dtype);
  return x.widen().reduce(combiner, reducedDims(x, dims), keep).to(x.dtype());
}

Tensor runningTotal(Combiner combiner, const Tensor &self, int64_t dim, OptionalDType dtype) {
  Tensor x = accumulated(self, dtype);
  dim = x.dim(dim);
  return x.rank() == 0 ? x : Tensor(graph().scan(combiner, x.widen(), dim)).to(x.dtype());
}

Tensor mean(const Tensor &self, const Dims &dims, bool keep, OptionalDType dtype) {
  Tensor x = self.to(dtype.value_or(self.dtype()));
  requireFloat(x);
  return x.widen().mean(reducedDims(x, dims), keep).to(x.dtype());
}

Tensor extreme(Combiner combiner, const Tensor &self, const Dims &dims, bool keep) {
  Ints reduced = reducedDims(self, dims);
  for (int64_t dim : reduced)
    require(less(0, self.size(dim)), "cannot reduce a dimension that has no elements");
  return self.reduce(combiner, reduced, keep);
}

/// The extreme along `dim` and the first index that holds it. NaN beats every number.
std::pair<Tensor, Tensor> extremeAndIndex(Combiner combiner, const Tensor &self, int64_t dim,
                                          bool keep) {
  Tensor best = extreme(combiner, self, Ints{dim}, /*keep=*/true);
  if (self.rank() == 0)
    return {best, tensorOf(0)};
  Tensor wins = isFloat(self.dtype()) ? eq(self, best) | isNan(self) : eq(self, best);
  Tensor first =
      where(wins, iota(self.shape(), dim), highest(DType::I64)).reduce(Combiner::Min, {dim}, keep);
  return {keep ? best : best.squeeze(dim), first};
}

Tensor indexOfExtreme(Combiner combiner, const Tensor &self, std::optional<int64_t> dim,
                      bool keep) {
  if (self.dtype() == DType::Bool)
    reject("not defined for bool tensors");
  if (dim)
    return extremeAndIndex(combiner, self, *dim, keep).second;
  Tensor index = extremeAndIndex(combiner, self.flatten(), 0, false).second;
  return keep ? index.reshape(Shape(self.rank(), 1)) : index;
}

/// `all` or `any`. Here no dimensions mean none, and `u8` stays `u8`.
Tensor holds(Combiner combiner, const Tensor &self, const Dims &dims, bool keep) {
  Tensor result = self.to(DType::Bool).reduce(combiner, dims.value_or(reducedDims(self)), keep);
  return self.dtype() == DType::U8 ? result.to(DType::U8) : result;
}

void defineTotals(OperatorTable &table, const std::string &name, const std::string &withDim,
                  Combiner combiner) {
  table.define(name, [=](Tensor self, OptionalDType dtype) {
    return total(combiner, self, std::nullopt, false, dtype);
  });
  table.define(withDim, [=](Tensor self, Dims dims, bool keep, OptionalDType dtype) {
    return total(combiner, self, dims, keep, dtype);
  });
  table.define("cum" + name, [=](Tensor self, int64_t dim, OptionalDType dtype) {
    return runningTotal(combiner, self, dim, dtype);
  });
}

void defineExtremes(OperatorTable &table, const std::string &name, const std::string &quantifier,
                    Combiner combiner) {
  table.define(name, [=](Tensor self) { return extreme(combiner, self, std::nullopt, false); });
  table.define("a" + name, [=](Tensor self, Ints dims, bool keep) {
    return extreme(combiner, self, dims, keep);
  });
  table.define(name + ".dim", [=](Tensor self, int64_t dim, bool keep) {
    return extremeAndIndex(combiner, self, dim, keep);
  });
  table.define("arg" + name, [=](Tensor self, std::optional<int64_t> dim, bool keep) {
    return indexOfExtreme(combiner, self, dim, keep);
  });
  table.define(quantifier, [=](Tensor self) { return holds(combiner, self, std::nullopt, false); });
  table.define(quantifier + ".{dim,dims}", [=](Tensor self, Dims dims, bool keep) {
    return holds(combiner, self, dims, keep);
  });
}

} // namespace

void defineReductions(OperatorTable &table) {
  defineTotals(table, "sum", "sum.dim_IntList", Combiner::Sum);
  defineTotals(table, "prod", "prod.dim_int", Combiner::Product);
  defineExtremes(table, "min", "all", Combiner::Min);
  defineExtremes(table, "max", "any", Combiner::Max);
  table.define("mean.dim", mean);
  table.define("mean", [](Tensor self, OptionalDType dtype) {
    return mean(self, std::nullopt, false, dtype);
  });
}

} // namespace kiln::ts
