// Sorting, order statistics, and searching what is sorted.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <cmath>

namespace kiln::ts {
namespace {

/// The values at `indices`, and the indices.
TensorPair picked(const Tensor &x, int64_t dim, const Tensor &indices) {
  return {x.rank() == 0 ? x : takeAlong(x, dim, indices), indices};
}

TensorPair sort(const Tensor &x, int64_t dim, bool descending) {
  return picked(x, dim, argsort(x, dim, descending));
}

/// The first `k` of `argsort(x, -1, descending)`, for lines of `length` elements. They all lie in
/// the `k` stretches of the line whose own first elements come first, so only those are sorted.
Tensor firstInOrder(const Tensor &x, int64_t length, int64_t k, bool descending) {
  auto stretch = static_cast<int64_t>(std::sqrt(length / k));
  Size stretches = ceilDiv(length, stretch);
  bool endsWithNan = !descending && isFloat(x.dtype());
  // An integer dtype's own limit would not fit once 64 bits are narrowed.
  Tensor last = isFloat(x.dtype()) ? full({}, descending ? -INFINITY : NAN, x.dtype())
                                   : x.reduce(descending ? Combiner::Min : Combiner::Max,
                                              reducedDims(x), /*keepDims=*/false);
  Tensor padded = padAlong(x, -1, 0, stretches * stretch - length, last);
  auto firstOfEach = [&](Combiner combiner, const Tensor &values) {
    return values.reshape(shapeWith(x, -1, {stretches, stretch})).reduce(combiner, {-1}, false);
  };
  Tensor firsts = endsWithNan
                      ? where(firstOfEach(Combiner::Min, isNan(padded)), last,
                              firstOfEach(Combiner::Min, where(isNan(padded), INFINITY, padded)))
                      : firstOfEach(descending ? Combiner::Max : Combiner::Min, padded);
  // In the line's order, so that equal values keep theirs.
  Tensor chosen = sort(argsort(firsts, -1, descending).slice(-1, 0, k), -1, false).first;
  Tensor candidates = (chosen.unsqueeze(-1) * tensorOf(stretch) + arange(stretch)).flatten(-2);
  Tensor order = argsort(takeAlong(padded, -1, candidates), -1, descending);
  return takeAlong(candidates, -1, order.slice(-1, 0, k));
}

TensorPair topK(const Tensor &self, const Size &k, int64_t dim, bool largest, Ignored /*sorted*/) {
  requireNotBool(self);
  Size extent = atLeastVector(self).size(dim);
  require(both(lessOrEqual(0, k), lessOrEqual(k, extent)), "cannot take {0} of {1} elements",
          {k, extent});
  if (self.rank() == 0)
    return {self, tensorOf(0)};
  if (k == 1 && largest)
    return picked(self, dim, call("argmax", self, dim, true));
  // From about here, two short sorts and their extra passes beat one long sort.
  constexpr int64_t kLeastRatio = 32;
  int64_t length = extent.constant().value_or(0), count = k.constant().value_or(0);
  if (count > 0 && length / count >= kLeastRatio)
    return picked(self, dim,
                  firstInOrder(self.moveDim(dim, -1), length, count, largest).moveDim(-1, dim));
  return picked(self, dim,
                argsort(self.moveDim(dim, -1), -1, largest).slice(-1, 0, k).moveDim(-1, dim));
}

/// One element of each line along `dim`. `choose` gives its place in the sorted line, and gets the
/// lines along the last dimension.
TensorPair orderStatistic(const Tensor &self, int64_t dim, bool keep,
                          llvm::function_ref<Tensor(const Tensor &lines)> choose) {
  Tensor x = atLeastVector(self), lines = x.moveDim(dim, -1);
  require(less(0, x.size(dim)), "cannot choose from a dimension that has no elements");
  Tensor place = choose(lines).expand(shapeWith(lines, -1, {1}));
  auto [values, indices] =
      picked(x, dim, takeAlong(argsort(lines, -1, false), -1, place).moveDim(-1, dim));
  if (keep && self.rank() > 0)
    return {values, indices};
  return {values.squeeze(dim), indices.squeeze(dim)};
}

Tensor countNumbers(const Tensor &x, int64_t dim) { return (~isNan(x)).to(DType::I64).sum({dim}); }

TensorPair median(bool skipsNan, const Tensor &self, int64_t dim, bool keep) {
  requireNotBool(self);
  return orderStatistic(self, dim, keep, [&](const Tensor &lines) {
    // The NaNs follow the numbers.
    Tensor numbers = countNumbers(lines, -1);
    Tensor middle = (numbers - 1) / 2;
    return skipsNan ? middle : where(lt(numbers, tensorOf(lines.size(-1))), numbers, middle);
  });
}

/// The last of the longest run of equal values, and of the least value among those.
TensorPair mode(const Tensor &self, int64_t dim, bool keep) {
  return orderStatistic(self, dim, keep, [&](const Tensor &lines) {
    Tensor sorted = sort(lines, -1, false).first, index = iota(lines.shape(), lines.rank() - 1);
    Tensor previous = takeAlong(sorted, -1, maximum(index - 1, 0));
    Tensor runStart = scan(Combiner::Max, where(eq(sorted, previous), 0, index), -1);
    return call("argmax", index - runStart, -1, true);
  });
}

Tensor quantile(bool skipsNan, const Tensor &self, const Datum &given, std::optional<int64_t> dim,
                bool keep, const std::string &method) {
  if (self.dtype() != DType::F32 && self.dtype() != DType::F64)
    reject("expected f32 or f64, but got " + nameOf(self.dtype()));
  Tensor q = given.isNumber() ? given.scalar().to(self.dtype()) : given.tensor();
  require(both(less(0, self.numel()), q.rank() <= 1),
          "expected elements, and at most a vector of q");
  requireAll(ge(q, 0) & le(q, 1), "q must be between 0 and 1");
  Tensor lines = dim ? atLeastVector(self).moveDim(*dim, -1) : self.flatten();
  Tensor sorted = sort(lines, -1, false).first;
  Tensor numbers = countNumbers(sorted, -1).to(self.dtype());
  Tensor last = tensorOf(sorted.size(-1) - 1, self.dtype());
  Tensor rank = q * maximum(numbers - 1, 0);
  if (!skipsNan)
    rank = where(le(numbers, last), last, rank);
  auto at = [&](Function rounding) {
    return takeAlong(sorted, -1, map(rounding, rank).to(DType::I64));
  };
  Tensor result;
  if (method == "linear" || method == "midpoint")
    result = call("lerp.Tensor", at(Function::Floor), at(Function::Ceil),
                  method == "linear" ? rank - floor(rank) : full({}, 0.5, self.dtype()));
  else if (method == "lower" || method == "higher")
    result = at(method == "lower" ? Function::Floor : Function::Ceil);
  else if (method == "nearest")
    result = at(Function::Round);
  else
    reject("unknown interpolation '" + method + "'");

  Shape shape(keep ? self.rank() : 0, 1);
  if (dim && self.rank() > 0)
    shape = shapeWith(self, *dim, Shape(keep ? 1 : 0, 1));
  shape.insert(shape.begin(), q.rank(), q.numel());
  return result.moveDim(-1, 0).reshape(shape);
}

/// A binary search of each value in the last dimension of `sorted`.
Tensor search(const Tensor &sorted, const Tensor &values, bool narrow, bool right) {
  requireNotBool(sorted);
  if (sorted.rank() != 1 && (sorted.rank() == 0 || sorted.rank() != values.rank()))
    reject("the sequence must be a vector, or have as many dimensions as the values");
  Size length = sorted.size(-1);
  Tensor lines = sorted.rank() == 1
                     ? sorted
                     : withShape(sorted, shapeWith(values, -1, {length}), "the sequence");
  auto halve = [&](const Size &, const Tensors &bounds) -> Tensors {
    Tensor middle = map(Function::Shr, bounds[0] + bounds[1], 1);
    Tensor inside = minimum(middle, tensorOf(length - 1));
    Tensor key = lines.rank() == 1 ? lines.take(0, inside) : takeAlong(lines, -1, inside);
    Tensor goesLeft = eq(bounds[0], bounds[1]) | (right ? gt(key, values) : ge(key, values));
    return {where(goesLeft, bounds[0], middle + 1), where(goesLeft, middle, bounds[1])};
  };
  Tensors whole = {full(values.shape(), 0, DType::I64), graph().size(length, values.shape())};
  return iterate(bitLength(length), whole, halve)[0].to(narrow ? DType::I32 : DType::I64);
}

Tensor isIn(const Operand &elements, const Operand &given, Ignored /*assumeUnique*/, bool invert) {
  requireNotBool(elements);
  constexpr int64_t kFewEnoughToCompare = 64;
  Tensor set = given.flatten(), found = elements;
  Size count = set.size(0);
  if (lessOrEqual(min(count, elements.numel()), kFewEnoughToCompare) == 1) {
    found = eq(elements.unsqueeze(-1), set).reduce(Combiner::Max, {-1}, false);
  } else {
    Tensor sorted = sort(set, 0, false).first;
    // The NaNs come last, and must not turn the search back.
    Tensor ordered = isFloat(set.dtype()) ? where(isNan(sorted), INFINITY, sorted) : sorted;
    Tensor place = search(ordered, elements, /*narrow=*/false, /*right=*/false);
    Tensor padded = padAlong(sorted, 0, 0, 1, full({}, 0, set.dtype()));
    found = lt(place, tensorOf(count)) & eq(padded.take(0, place), elements);
  }
  return invert ? ~found : found;
}

Tensor searchSorted(const Operand &sequence, const Operand &values, bool narrow, bool right,
                    const std::optional<std::string> &side, const OptionalTensor &sorter) {
  if (side && side != "right" && (side != "left" || right))
    reject("side must be 'left' or 'right', and agree with `right`");
  Tensor sorted = sequence;
  if (sorter)
    sorted = call("gather", sorted, -1, withShape(*sorter, sorted.shape(), "the sorter"), false);
  return search(sorted, values, narrow, right || side == "right");
}

} // namespace

void defineSorting(OperatorTable &table) {
  table.define("sort", sort);
  table.define("sort.stable", [](Tensor x, Ignored, int64_t dim, bool descending) {
    return sort(x, dim, descending);
  });
  table.define("argsort", argsort);
  table.define("argsort.stable", [](Tensor x, Ignored, int64_t dim, bool descending) {
    return argsort(x, dim, descending);
  });
  table.define("msort", [](Tensor x) { return sort(x, 0, false).first; });
  table.defineDense("topk", topK);
  table.defineDense("kthvalue", [](Tensor self, Size k, int64_t dim, bool keep) {
    requireNotBool(self);
    Size extent = atLeastVector(self).size(dim);
    require(both(less(0, k), lessOrEqual(k, extent)), "there is no element {0} of {1}",
            {k, extent});
    return orderStatistic(self, dim, keep, [&](const Tensor &) { return tensorOf(k - 1); });
  });
  table.defineDense("mode", mode);
  for (bool skipsNan : {false, true}) {
    std::string prefix = skipsNan ? "nan" : "";
    table.defineDense(prefix + "median.dim", [=](Tensor self, int64_t dim, bool keep) {
      return median(skipsNan, self, dim, keep);
    });
    table.define(prefix + "median", [=](Tensor self) {
      if (decide(equal(self.numel(), 0)))
        return full({}, NAN, self.dtype());
      return median(skipsNan, self.flatten(), 0, false).first;
    });
    table.define(
        prefix + "quantile{,.scalar}",
        [=](Tensor self, Datum q, std::optional<int64_t> dim, bool keep, std::string method) {
          return quantile(skipsNan, self, q, dim, keep, method);
        });
  }
  table.define("isin.{Tensor_Tensor,Tensor_Scalar,Scalar_Tensor}", Promotion::Exact, isIn);
  table.define("searchsorted.{Tensor,Scalar}", Promotion::Exact, searchSorted);
  table.define("bucketize.{Tensor,Scalar}", Promotion::Exact,
               [](Operand values, Operand boundaries, bool narrow, bool right) {
                 requireRank(boundaries, 1, "the boundaries");
                 return search(boundaries, values, narrow, right);
               });
}

} // namespace kiln::ts
