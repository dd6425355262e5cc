#include "dialects/ts/operators/Matrices.h"

#include <numbers>

using llvm::ArrayRef;

namespace kiln::ts {

void requireMatrices(const Tensor &x) {
  requireLeastRank(x, 2);
  if (x.dtype() != DType::F32 && x.dtype() != DType::F64)
    reject("expected matrices of f32 or f64, not " + nameOf(x.dtype()));
}

Tensor squareMatrices(const Tensor &x) {
  requireMatrices(x);
  Size rows = x.size(-2);
  Size columns = x.size(-1);
  require(equal(rows, columns), "expected square matrices, not {0} by {1}", {rows, columns});
  Size order = columns.isConstant() ? columns : rows;
  return x.reshape(batchedShape(x, {order, order}));
}

Tensor rightSideFor(const Tensor &a, const Tensor &b, bool left) {
  requireLeastRank(b, 2);
  requireSameDType(a, b);
  int64_t dim = left ? -2 : -1;
  return withShape(b, shapeWith(b, dim, {a.size(dim)}), "the right side");
}

bool holdsVectors(const Tensor &a, const Tensor &b) {
  if (b.rank() == 1 || b.rank() != a.rank() - 1)
    return b.rank() == 1;
  Size agrees = 1;
  for (int64_t dim : llvm::seq(b.rank()))
    agrees = both(agrees, equal(a.size(dim), b.size(dim)));
  return decide(agrees);
}

Shape batchOf(const Tensor &matrices) {
  Shape shape = matrices.shape();
  shape.pop_back_n(2);
  return shape;
}

Shape batchedShape(const Tensor &matrices, ArrayRef<Size> sizes) {
  Shape shape = batchOf(matrices);
  llvm::append_range(shape, sizes);
  return shape;
}

Tensor batchedLike(const Tensor &x, const Tensor &other) {
  return x.expand(broadcastShapes(x.shape(), batchedShape(other, {1, 1})));
}

Tensor identityFor(const Tensor &batch, const Size &rows, const Size &columns) {
  return eq(arange(rows).unsqueeze(1), arange(columns))
      .to(DType::F64)
      .expand(batchedShape(batch, {rows, columns}));
}

Tensor diagonalOf(const Tensor &x) {
  return x.flatten(-2).slice(-1, 0, diagonalLength(x), x.size(-1) + 1);
}

Tensor mirrored(const Tensor &x) { return where(ge(rowsOf(x), columnsOf(x)), x, x.transpose()); }

Tensor takeRows(const Tensor &x, const Tensor &indices) {
  return takeAlong(x, -2, indices.unsqueeze(-1).expand(shapeWith(x, -2, {indices.size(-1)})));
}

Tensor exchangeRows(const Tensor &x, const Tensor &first, const Tensor &second) {
  auto row = [&](const Tensor &index) {
    return takeAlong(x, -2, index.expand(shapeWith(x, -2, {1})));
  };
  return where(eq(rowsOf(x), first), row(second), where(eq(rowsOf(x), second), row(first), x));
}

Tensor scaleOf(const Tensor &x, ArrayRef<int64_t> dims) {
  constexpr double kLargestExponent = 1000;
  Tensor largest = abs(x).reduce(Combiner::Max, dims);
  Tensor exponent = floor(log(largest) * std::numbers::log2e);
  exponent = where(isFinite(exponent), clamp(exponent, -kLargestExponent, kLargestExponent), 0);
  return map(Function::Pow, 2, exponent);
}

} // namespace kiln::ts
