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

/// Two limits for each column, where they are given.
using Range = std::optional<std::vector<Scalar>>;

/// The edges of bins of equal width, for each column of `points`.
Tensors evenEdges(const Tensor &points, const Shape &counts, const Range &range) {
  requireFloat(points);
  require(equal(points.size(1), std::ssize(counts)), "expected bins for {0} dimensions, not {1}",
          {points.size(1), counts.size()});
  if (range && range->size() != 2 * counts.size())
    reject("the range must have {0} numbers, not {1}", {2 * counts.size(), range->size()});
  Tensor isEmpty = eq(tensorOf(points.size(0)), 0);
  Tensors edges;
  for (auto [dim, count] : llvm::enumerate(counts)) {
    require(less(0, count), "expected at least one bin");
    Tensor column = points.at(1, static_cast<int64_t>(dim)).to(DType::F64);
    Tensor low = range ? (*range)[2 * dim].to(DType::F64)
                       : where(isEmpty, 0, column.reduce(Combiner::Min, {0}, false));
    Tensor high = range ? (*range)[2 * dim + 1].to(DType::F64)
                        : where(isEmpty, 1, column.reduce(Combiner::Max, {0}, false));
    requireAll(isFinite(low) & isFinite(high) & le(low, high), "the range is empty or not finite");
    Tensor margin = eq(low, high).to(DType::F64) / 2;
    edges.push_back(call("linspace", Scalar::real(low - margin), Scalar::real(high + margin),
                         count + 1, codeOf(points.dtype()), Datum(), Datum(), Datum()));
  }
  return edges;
}

/// The weight of the rows of `points` in each cell of a grid. The last edge belongs to its bin.
Tensor tallyCells(const Tensor &points, const Tensors &edges, const OptionalTensor &weights,
                  bool givesDensity) {
  requireFloat(points);
  require(equal(points.size(1), std::ssize(edges)), "expected bins for {0} dimensions, not {1}",
          {points.size(1), edges.size()});
  Shape grid;
  Tensor cells = full({points.size(0)}, 0, DType::I64);
  Tensor volumes = full({}, 1, DType::F64);
  Tensor amounts = weights ? weights->to(DType::F64) : volumes;
  for (auto [dim, edge] : llvm::enumerate(edges)) {
    requireRank(edge, 1, "the edges");
    requireSameDType(points, edge);
    require(less(1, edge.size(0)), "expected at least one bin");
    Size count = grid.emplace_back(edge.size(0) - 1);
    Tensor x = points.at(1, static_cast<int64_t>(dim));
    Tensor bins = call("searchsorted.Tensor", edge, x, false, true, Datum(), Datum()) - 1;
    cells = cells * tensorOf(count) + clamp(bins, 0, tensorOf(count - 1));
    amounts = where(ge(x, edge.at(0, 0)) & le(x, edge.at(0, count)), amounts, 0);
    volumes =
        volumes.unsqueeze(-1) * (edge.slice(0, 1, count) - edge.slice(0, 0, count)).to(DType::F64);
  }
  Tensor sums = tally(cells, amounts, product(grid)).reshape(grid);
  return (givesDensity ? sums / sums.sum(reducedDims(sums)) / volumes : sums).to(points.dtype());
}

/// A row for each point, whose coordinates lie along the last dimension of `self`.
Tensor pointsOf(const Tensor &self) {
  requireLeastRank(self, 2);
  return self.flatten(0, -2);
}

Tensor histogramOfPoints(const Tensor &self, const Tensors &edges, OptionalTensor weights,
                         bool givesDensity) {
  Tensor points = pointsOf(self);
  if (weights) {
    requireSameDType(self, *weights);
    Tensor given = atLeastVector(*weights);
    weights = withShape(given, shapeWith(self, -1, {}), "the weights").flatten();
  }
  return tallyCells(points, edges, weights, givesDensity);
}

void defineHistograms(OperatorTable &table) {
  using Weights = const OptionalTensor &;
  auto ofValues = [](const Tensor &self, const Tensor &edges, Weights weights, bool density) {
    return std::pair(
        histogramOfPoints(atLeastVector(self).unsqueeze(-1), {edges}, weights, density), edges);
  };
  table.defineDense("histogram.bins_tensor", ofValues);
  table.defineDense("histogram.bin_ct",
                    [=](Tensor self, Size count, Range range, Weights weights, bool density) {
                      Tensors edges = evenEdges(self.flatten().unsqueeze(1), {count}, range);
                      return ofValues(self, edges[0], weights, density);
                    });
  auto onEvenGrid = [](Tensor self, Shape counts, Range range, Weights weights, bool density) {
    Tensors edges = evenEdges(pointsOf(self), counts, range);
    return std::pair(histogramOfPoints(self, edges, weights, density), edges);
  };
  table.define("histogramdd", onEvenGrid);
  table.define("histogramdd.int_bins", [=](Tensor self, Size count, Range range, Weights weights,
                                           bool density) {
    return onEvenGrid(self, Shape(listLength(self.size(-1)), count), range, weights, density);
  });
  table
      .define("histogramdd.TensorList_bins",
              [](Tensor self, Tensors edges, Ignored /*range*/, Weights weights, bool density) {
                return std::pair(histogramOfPoints(self, edges, weights, density), edges);
              })
      .aliases(Aliasing::Unknown);
  table.define("_histogramdd_bin_edges",
               [](Tensor self, Shape counts, Range range, Ignored, Ignored) {
                 return evenEdges(pointsOf(self), counts, range);
               });
  table.defineDense("_histogramdd_from_bin_cts",
                    [=](Tensor self, Shape counts, Range range, Weights weights, bool density) {
                      return onEvenGrid(self, counts, range, weights, density).first;
                    });
  table.defineDense("_histogramdd_from_bin_tensors", histogramOfPoints);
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
  defineHistograms(table);
  table.defineDense("bincount", binCount);
  table.defineDense("histc", histogram);
  table.defineDense("one_hot", oneHot);
}

} // namespace kiln::ts
