// Distinct values, membership and histograms.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

struct Distinct {
  Tensor values;
  /// For each element of the input, its place in `values`.
  Tensor places;
  Tensor counts;
};

/// The sum of the `weights` that fall in each of `count` bins.
Tensor tally(const Tensor &bins, const Tensor &weights, const Size &count) {
  return putAlong(full({count}, 0, weights.dtype()), 0, bins, weights.expand(bins.shape()),
                  Combiner::Sum);
}

/// The order that sorts the rows of a matrix, by one stable sort per column from the last.
Tensor orderOfRows(const Tensor &rows) {
  auto byColumn = [&](const Size &index, const Tensors &order) -> Tensors {
    Tensor column = rows.at(1, rows.size(1) - 1 - index).take(0, order[0]);
    return {order[0].take(0, argsort(column, 0))};
  };
  return iterate(rows.size(1), {arange(rows.size(0))}, byColumn)[0];
}

/// The distinct slices along `dim`, or with no `dim` the distinct elements.
Distinct distinct(const Tensor &self, std::optional<int64_t> dim, bool consecutive) {
  Tensor x = dim ? self : self.flatten();
  int64_t along = dim.value_or(0);
  Size length = x.size(along);
  Tensor rows = x.moveDim(along, 0).reshape({length, product(shapeWith(x, along, {}))});
  Tensor index = arange(length);
  Tensor order = consecutive ? index : orderOfRows(rows);
  Tensor sorted = rows.take(0, order);
  Tensor differs = ne(sorted, sorted.take(0, maximum(index - 1, 0)));
  Tensor startsRun = differs.reduce(Combiner::Max, {1}, false) | eq(index, 0);
  Tensor firsts = order.take(0, positionsOf(startsRun));
  Tensor runs = scan(Combiner::Sum, startsRun.to(DType::I64), 0) - 1;
  Tensor places = consecutive ? runs : putAlong(index, 0, order, runs);
  return {x.take(along, firsts), dim ? places : places.reshape(self.shape()),
          tally(runs, tensorOf(1), firsts.size(0))};
}

/// What is not asked for is empty, except along a dimension.
std::tuple<Tensor, Tensor, Tensor> unique(const Tensor &self, std::optional<int64_t> dim,
                                          bool consecutive, bool givesPlaces, bool givesCounts) {
  auto [values, places, counts] = distinct(self, dim, consecutive);
  Tensor nothing = full({0}, 0, DType::I64);
  return {values, dim || givesPlaces ? places : nothing, dim || givesCounts ? counts : nothing};
}

void defineUnique(OperatorTable &table) {
  table.define("_unique", [](Tensor self, Ignored /*sorted*/, bool places) {
    auto results = unique(self, std::nullopt, false, places, false);
    return std::pair(std::get<0>(results), std::get<1>(results));
  });
  table.define("_unique2", [](Tensor self, Ignored /*sorted*/, bool places, bool counts) {
    return unique(self, std::nullopt, false, places, counts);
  });
  table.define("unique_dim", [](Tensor self, int64_t dim, Ignored, bool places, bool counts) {
    return unique(self, dim, false, places, counts);
  });
  table.define("unique_consecutive",
               [](Tensor self, bool places, bool counts, std::optional<int64_t> dim) {
                 bool isWhole = dim == 0 && self.rank() == 1;
                 return unique(self, isWhole ? std::nullopt : dim, true, places, counts);
               });
  table.define("unique_dim_consecutive", [](Tensor self, int64_t dim, bool places, bool counts) {
    return unique(self, dim, true, places, counts);
  });
}

/// One more than the largest of some integers, which must not be negative.
Size classCount(const Tensor &labels) {
  requireAll(ge(labels, 0), "the values must not be negative");
  return bindCount(maximum(labels.flatten().reduce(Combiner::Max, {0}, false), -1) + 1);
}

Tensor binCount(const Tensor &self, const OptionalTensor &weights, const Size &least) {
  if (!isInteger(self.dtype()) || self.rank() != 1)
    reject("expected a vector of integers");
  Tensor bins = self.to(DType::I64);
  Size count = max(classCount(bins), checkedShape({least})[0]);
  if (!weights || decide(equal(self.size(0), 0)))
    return tally(bins, tensorOf(1), count);
  DType dtype = weights->dtype() == DType::F32 ? DType::F32 : DType::F64;
  return tally(bins, withShape(*weights, self.shape(), "the weights").to(dtype), count);
}

Tensor histogram(const Tensor &self, const Size &count, double least, double most) {
  requireFloat(self);
  require(both(less(0, count), std::isfinite(most - least) && least <= most),
          "expected at least one bin, and a finite range");
  Tensor x = self.flatten();
  Tensor low = full({}, least, x.dtype());
  Tensor high = full({}, most, x.dtype());
  if (least == most) {
    if (!decide(equal(x.size(0), 0))) {
      requireAll(isFinite(x), "the range of the values is not finite");
      low = x.reduce(Combiner::Min, {0}, false);
      high = x.reduce(Combiner::Max, {0}, false);
    }
    Tensor margin = eq(low, high).to(x.dtype());
    low = low - margin;
    high = high + margin;
  }
  Tensor bins = ((x - low) * tensorOf(count, x.dtype()) / (high - low)).to(DType::I64);
  Tensor inRange = ge(x, low) & le(x, high);
  return tally(clamp(bins, 0, tensorOf(count - 1)), inRange.to(DType::I64), count).to(x.dtype());
}

Tensor oneHot(const Tensor &labels, Size classes) {
  if (labels.dtype() != DType::I64)
    reject("the labels must be i64, not " + nameOf(labels.dtype()));
  if (decide(equal(classes, -1))) {
    require(less(0, labels.numel()), "cannot tell the number of classes from no labels");
    classes = classCount(labels);
  }
  // Looking the labels up checks their range.
  Tensor all = arange(checkedShape({classes})[0]);
  return eq(all.take(0, labels).unsqueeze(-1), all).to(DType::I64);
}

} // namespace

void defineCounting(OperatorTable &table) {
  defineUnique(table);
  table.defineDense("bincount", binCount);
  table.defineDense("histc", histogram);
  table.defineDense("one_hot", oneHot);
}

} // namespace kiln::ts
