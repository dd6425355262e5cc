// Sums, products, extremes and their running forms.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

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
  return scan(combiner, x.widen(), dim).to(x.dtype());
}

Tensor mean(const Tensor &self, const Dims &dims, bool keep, OptionalDType dtype) {
  Tensor x = self.to(dtype.value_or(self.dtype()));
  requireFloat(x);
  return x.widen().mean(reducedDims(x, dims), keep).to(x.dtype());
}

Tensor withoutNan(const Tensor &x) { return isFloat(x.dtype()) ? where(isNan(x), 0, x) : x; }

Tensor meanOfNumbers(const Tensor &self, const Dims &dims, bool keep, OptionalDType dtype) {
  requireFloat(self);
  DType result = dtype.value_or(self.dtype());
  Tensor sum = total(Combiner::Sum, withoutNan(self).to(result).widen(), dims, keep, {});
  requireFloat(sum);
  return (sum / total(Combiner::Sum, ~isNan(self), dims, keep, sum.dtype())).to(result);
}

Tensor logSumExp(const Operand &x, const Ints &dims, bool keep) {
  Ints reduced = reducedDims(x, dims);
  Tensor largest = x.reduce(Combiner::Max, reduced);
  Tensor shift = where(isFinite(largest), largest, 0);
  Tensor logarithm = log(exp(x - shift).sum(reduced, keep));
  return logarithm + shift.reshape(logarithm.shape());
}

/// Sums the dimensions along which `shape` would broadcast.
Datum sumToShape(const Tensor &self, const Shape &shape) {
  full(checkedShape(shape), 0, DType::Bool).expand(self.shape());
  int64_t leading = self.rank() - std::ssize(shape);
  Ints dims;
  for (int64_t dim : llvm::seq(self.rank()))
    if (dim < leading || !decide(equal(shape[dim - leading], self.size(dim))))
      dims.push_back(dim);
  if (dims.empty() && !shape.empty())
    return Datum::itself(self);
  return total(Combiner::Sum, self, dims, true, {}).reshape(shape);
}

Tensor extreme(Combiner combiner, const Tensor &self, const Dims &dims, bool keep) {
  Ints reduced = reducedDims(self, dims);
  for (int64_t dim : reduced)
    require(less(0, self.size(dim)), "cannot reduce a dimension that has no elements");
  return self.reduce(combiner, reduced, keep);
}

/// The extreme along `dim` and the first index that holds it. NaN beats every number.
TensorPair extremeAndIndex(Combiner combiner, const Tensor &self, int64_t dim, bool keep) {
  Tensor best = extreme(combiner, self, Ints{dim}, /*keep=*/true);
  if (self.rank() == 0)
    return {best, tensorOf(0)};
  Tensor wins = isFloat(self.dtype()) ? eq(self, best) | isNan(self) : eq(self, best);
  Tensor first = where(wins, iota(self.shape(), dim), tensorOf(self.size(dim)))
                     .reduce(Combiner::Min, {dim}, keep);
  return {keep ? best : best.squeeze(dim), first};
}

Tensor indexOfExtreme(Combiner combiner, const Tensor &self, std::optional<int64_t> dim,
                      bool keep) {
  requireNotBool(self);
  if (dim)
    return extremeAndIndex(combiner, self, *dim, keep).second;
  Tensor index = extremeAndIndex(combiner, self.flatten(), 0, false).second;
  return keep ? index.reshape(Shape(self.rank(), 1)) : index;
}

/// Here the last of equal values gives the index.
TensorPair runningExtreme(Combiner combiner, const Tensor &self, int64_t dim) {
  Tensor best = scan(combiner, self, dim);
  if (self.rank() == 0)
    return {best, tensorOf(0)};
  Tensor positions = where(eq(self, best) | isNan(self), iota(self.shape(), dim), 0);
  return {best, scan(Combiner::Max, positions, dim)};
}

/// Each round doubles the number of elements that a result covers.
Tensor runningLogSumExp(const Operand &x, int64_t dim) {
  requireFloat(x);
  dim = x.dim(dim);
  if (x.rank() == 0)
    return x;
  auto round = [&](const Size &index, const Tensors &sums) -> Tensors {
    Tensor earlier = arange(x.size(dim)) - map(Function::Shl, 1, tensorOf(index));
    Tensor joined = call("logaddexp", sums[0], sums[0].take(dim, maximum(earlier, 0)));
    return {where(ge(earlier, 0).along(dim, x.rank()), joined, sums[0])};
  };
  return iterate(bitLength(max(x.size(dim) - 1, 0)), {x}, round)[0];
}

/// `all` or `any`. Here no dimensions mean none, and `u8` stays `u8`.
Tensor holds(Combiner combiner, const Tensor &self, const Dims &dims, bool keep) {
  Tensor result = self.to(DType::Bool).reduce(combiner, dims.value_or(reducedDims(self)), keep);
  return self.dtype() == DType::U8 ? result.to(DType::U8) : result;
}

void defineTotals(OperatorTable &table, const std::string &name, const std::string &withDim,
                  Combiner combiner) {
  table.defineDense(name, [=](Tensor self, OptionalDType dtype) {
    return total(combiner, self, std::nullopt, false, dtype);
  });
  table.defineDense(withDim, [=](Tensor self, Dims dims, bool keep, OptionalDType dtype) {
    return total(combiner, self, dims, keep, dtype);
  });
  table.defineDense("cum" + name, [=](Tensor self, int64_t dim, OptionalDType dtype) {
    return runningTotal(combiner, self, dim, dtype);
  });
}

void defineExtremes(OperatorTable &table, const std::string &name, const std::string &quantifier,
                    Combiner combiner) {
  table.defineDense(name,
                    [=](Tensor self) { return extreme(combiner, self, std::nullopt, false); });
  table.defineDense("a" + name, [=](Tensor self, Ints dims, bool keep) {
    return extreme(combiner, self, dims, keep);
  });
  table.defineDense(name + ".dim", [=](Tensor self, int64_t dim, bool keep) {
    return extremeAndIndex(combiner, self, dim, keep);
  });
  table.defineDense("arg" + name, [=](Tensor self, std::optional<int64_t> dim, bool keep) {
    return indexOfExtreme(combiner, self, dim, keep);
  });
  table.defineDense("cum" + name,
                    [=](Tensor self, int64_t dim) { return runningExtreme(combiner, self, dim); });
  table.defineDense(quantifier,
                    [=](Tensor self) { return holds(combiner, self, std::nullopt, false); });
  table.defineDense(quantifier + ".{dim,dims}", [=](Tensor self, Dims dims, bool keep) {
    return holds(combiner, self, dims, keep);
  });
}

} // namespace

void defineReductions(OperatorTable &table) {
  defineTotals(table, "sum", "sum.dim_IntList", Combiner::Sum);
  defineTotals(table, "prod", "prod.dim_int", Combiner::Product);
  defineExtremes(table, "min", "all", Combiner::Min);
  defineExtremes(table, "max", "any", Combiner::Max);
  table.defineDense("mean.dim", mean);
  table.defineDense("mean", [](Tensor self, OptionalDType dtype) {
    return mean(self, std::nullopt, false, dtype);
  });
  table.defineDense("nansum", [](Tensor self, Dims dims, bool keep, OptionalDType dtype) {
    return total(Combiner::Sum, withoutNan(self), dims, keep, dtype);
  });
  table.defineDense("nanmean", meanOfNumbers);
  table.defineDense("count_nonzero{,.dim_IntList}", [](Tensor self, Dims dims) {
    return total(Combiner::Sum, self.to(DType::Bool), dims, false, {});
  });
  table.defineDense("aminmax", [](Tensor self, Dims dims, bool keep) {
    return std::pair(extreme(Combiner::Min, self, dims, keep),
                     extreme(Combiner::Max, self, dims, keep));
  });
  table.define("logsumexp special_logsumexp", Promotion::Float, logSumExp);
  table.define("logcumsumexp", Promotion::Arithmetic, runningLogSumExp);
  table.define("sum_to_size", sumToShape);
}

} // namespace kiln::ts
