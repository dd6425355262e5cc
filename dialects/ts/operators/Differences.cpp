// Finite differences, and integration by trapezoids.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// All the elements but the last, and all but the first.
TensorPair neighbours(const Tensor &x, int64_t dim) {
  Size count = max(x.size(dim) - 1, 0);
  return {x.slice(dim, 0, count), x.slice(dim, min(x.size(dim), 1), count)};
}

Tensor difference(const Tensor &x, int64_t dim) {
  auto [left, right] = neighbours(x, dim);
  return x.dtype() == DType::Bool ? left ^ right : right - left;
}

Tensor diff(Tensor x, int64_t order, int64_t dim, const OptionalTensor &before,
            const OptionalTensor &after) {
  if (order < 0 || x.rank() == 0)
    reject("expected at least one dimension, and an order that is not negative");
  if (order == 0)
    return x;
  Tensors parts;
  for (const OptionalTensor &part : {before, OptionalTensor(x), after})
    if (part)
      parts.push_back(*part);
  x = call("cat", parts, dim);
  for (int64_t round = 0; round < order && x.size(dim) != 0; ++round)
    x = difference(x, dim);
  return x;
}

/// The area of each trapezoid. `spacing` is their width, or a tensor of their ends' positions.
Tensor trapezoids(const Tensor &y, const Datum &spacing, int64_t dim) {
  requireNotBool(y);
  auto [left, right] = neighbours(y, dim);
  Datum widths = spacing;
  if (!spacing.is(Datum::Kind::Scalar)) {
    Tensor x = spacing.tensor();
    requireNotBool(x);
    if (x.rank() == 1)
      x = withShape(x, {y.size(dim)}, "x").along(dim, y.rank());
    while (x.rank() < y.rank())
      x = x.unsqueeze(0);
    widths = difference(x, y.dim(dim));
  }
  return call("div.Tensor", call("mul.Tensor", left + right, widths), 2.0);
}

/// The derivative along `dim`. `spacing` is the distance between samples, or their positions. The
/// ends have the slope of a line through two samples, or with an `edgeOrder` of 2 of a parabola.
Tensor derivative(const Tensor &self, const Datum &spacing, int64_t dim, int64_t edgeOrder) {
  Size count = self.size(dim);
  require(less(edgeOrder, count), "a dimension of {0} is too short for an edge_order of {1}",
          {count, edgeOrder});
  bool isUniform = spacing.isNumber() || spacing.tensor().rank() == 0;
  DType dtype = isUniform ? self.dtype() : promoteTypes(self.dtype(), spacing.tensor().dtype());
  dtype = isFloat(dtype) ? dtype : defaultDType();
  Tensor y = self.to(widened(dtype));
  Tensor given = spacing.to(y.dtype());
  Tensor widths =
      isUniform ? given.expand({count - 1}) : difference(withShape(given, {count}, "spacing"), 0);
  widths = widths.along(dim, y.rank());
  Tensor slopes = difference(y, dim) / widths;
  auto [leftWidths, rightWidths] = neighbours(widths, dim);
  // Half the second derivative of the parabola through three samples.
  Tensor bends = difference(slopes, dim) / (leftWidths + rightWidths);
  Size inner = bends.size(dim);
  Tensor middle = isUniform ? (y.slice(dim, 2, inner) - y.slice(dim, 0, inner)) / given / 2
                            : slopes.slice(dim, 0, inner) + leftWidths * bends;
  Tensor first = slopes.slice(dim, 0, 1);
  Tensor last = slopes.slice(dim, count - 2, 1);
  if (edgeOrder == 2) {
    first = first - (leftWidths * bends).slice(dim, 0, 1);
    last = last + (rightWidths * bends).slice(dim, count - 3, 1);
  }
  return concat({first, middle, last}, dim).reshape(y.shape()).to(dtype);
}

/// `spacing` is None, one for all dimensions, or a list. `along` is None, a dimension, or a list.
Tensors gradient(const Tensor &self, const Datum &spacing, const Datum &along, int64_t edgeOrder) {
  if (isUnsigned(self.dtype()) || (edgeOrder != 1 && edgeOrder != 2))
    reject("expected a signed dtype, and an edge_order of 1 or 2");
  Ints dims = along.is(Datum::Kind::None) ? dimRange(0, self.rank())
              : along.isNumber()          ? Ints{as<int64_t>(along)}
                                          : as<Ints>(along);
  std::vector<Datum> spacings(dims.size(), spacing.is(Datum::Kind::None) ? toDatum(1) : spacing);
  if (spacing.is(Datum::Kind::List))
    spacings = as<std::vector<Datum>>(spacing);
  if (spacings.size() != dims.size())
    reject("expected {0} spacings, not {1}", {dims.size(), spacings.size()});
  Tensors derivatives;
  for (auto [dim, each] : llvm::zip_equal(wrapDims(dims, self.rank()), spacings))
    derivatives.push_back(derivative(self, each, dim, edgeOrder));
  return derivatives;
}

} // namespace

void defineDifferences(OperatorTable &table) {
  table.define("gradient.scalar{int,array,rayint,rayarray} gradient.tensorarray{,int}", gradient);
  table.define("gradient.array", [](Tensor self, Datum dims, int64_t edgeOrder) {
    return gradient(self, Datum(), dims, edgeOrder);
  });
  table.defineDense("diff", diff);
  table.defineDense("{trapezoid,trapz}.{x,dx}", [](Tensor y, Datum spacing, int64_t dim) {
    if (decide(equal(y.size(dim), 0)))
      return full(shapeWith(y, dim, {}), 0, y.dtype());
    return call("sum.dim_IntList", trapezoids(y, spacing, dim), y.dim(dim), false, Datum());
  });
  table.defineDense("cumulative_trapezoid.{x,dx}", [](Tensor y, Datum spacing, int64_t dim) {
    return call("cumsum", trapezoids(y, spacing, dim), y.dim(dim), Datum());
  });
}

} // namespace kiln::ts
