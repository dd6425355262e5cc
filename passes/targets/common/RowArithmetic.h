// The arithmetic of softmax, normalisation and attention's scores, for every target.
//
// A target gives a `Row`, which decides where the elements are kept between passes:
//
//   Element                         a number with operators, as `Number` has them
//   combine(combiner, term)         one pass, which combines `term(x)` over the row
//   update(mapping)                 replaces each `x` by `mapping(x)`
//   count()                         the row's length
//   expOfNegative(x), sqrt(x)
#pragma once

#include "dialects/kiln/Ops.h"

#include <cmath>

namespace kiln::rows {

/// Leaves `exp(x - max)` in the row, and gives the factor that makes those sum to 1.
template <typename Row, typename Element = typename Row::Element>
Element exponentiate(Row &row, bool safe) {
  Element largest = row.combine(Combiner::Max, std::identity());
  if (safe)
    largest = largest.equals(-INFINITY).select(largest.like(0), largest);
  row.update([&row, largest](const Element &x) { return row.expOfNegative(x - largest); });
  Element sum = row.combine(Combiner::Sum, std::identity());
  // An empty or wholly masked row weighs nothing, so its factor must not make a NaN of a zero.
  return sum.equals(0).select(sum, sum.like(1) / sum);
}

template <typename Row, typename Element = typename Row::Element>
void softmax(Row &row, bool safe) {
  row.update([factor = exponentiate(row, safe)](const Element &x) { return x * factor; });
}

template <typename Row, typename Element = typename Row::Element>
void normalize(Row &row, NormalizeOp op) {
  Element count = row.count();
  // The mean comes off before squaring, so that a large one does not swamp the variance.
  if (op.getCentered()) {
    Element mean = row.combine(Combiner::Sum, std::identity()) / count;
    row.update([mean](const Element &x) { return x - mean; });
  }
  Element variance = row.combine(Combiner::Sum, [](const Element &x) { return x * x; }) / count;
  Element epsilon = variance.like(op.getEpsilon().convertToDouble());
  Element factor = variance.like(1) / row.sqrt(variance + epsilon);
  row.update([factor](const Element &x) { return x * factor; });
}

/// `op` is a `kiln.softmax` or a `kiln.normalize`.
template <typename Row>
void transform(Row &row, mlir::Operation *op) {
  if (auto asSoftmax = mlir::dyn_cast<SoftmaxOp>(op))
    softmax(row, asSoftmax.getSafe());
  else
    normalize(row, mlir::cast<NormalizeOp>(op));
}

/// A bias below this, such as the least `f32`, leaves its key no weight beside one that has none.
inline constexpr double kHidingBias = -3e38;

/// What is taken off scores before they are weighed. So far every key may be masked, and -inf less
/// -inf is NaN.
template <typename Element>
Element baseOf(const Element &largest) {
  return largest.equals(-INFINITY).select(largest.like(0), largest);
}

/// What turns a query's weighted sums into its results. Without weights the sums are zero, and
/// dividing makes them NaN, as a softmax would, unless it `givesZeros`.
template <typename Element>
Element normalizer(const Element &totalWeight, const Element &givesZeros) {
  return (givesZeros & totalWeight.equals(0))
      .select(totalWeight.like(0), totalWeight.like(1) / totalWeight);
}

/// From the product of a query and a key. `biasOf` is called only if the op has a bias.
template <typename Element, typename Op = AttentionOp>
Element score(Op op, const Element &product, llvm::function_ref<Element()> biasOf) {
  Element scaled = product * product.like(op.getScale().convertToDouble());
  if (!op.getBias())
    return scaled;
  Element bias = biasOf();
  return op.getHides() ? bias.equals(-INFINITY).select(bias, scaled + bias) : scaled + bias;
}

} // namespace kiln::rows
