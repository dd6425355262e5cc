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

} // namespace

void defineDifferences(OperatorTable &table) {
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
