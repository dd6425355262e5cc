// Batches of matrices, which are the last two dimensions of a tensor.
#pragma once

#include "dialects/ts/operators/Composites.h"

namespace kiln::ts {

class OperatorTable;

/// Parts of `defineLinearAlgebra`.
void defineIndefiniteSolvers(OperatorTable &table);
void defineSpectralFunctions(OperatorTable &table);

/// Rejects all but matrices of `f32` or `f64`.
void requireMatrices(const Tensor &x);
/// The same for square ones. In the result, both sizes are one expression.
Tensor squareMatrices(const Tensor &x);
/// `b`, checked to be the right side of `a * x = b`, or unless `left` of `x * a = b`.
Tensor rightSideFor(const Tensor &a, const Tensor &b, bool left = true);
/// Whether PyTorch takes `b` for a vector per matrix of `a`.
bool holdsVectors(const Tensor &a, const Tensor &b);

Shape batchOf(const Tensor &matrices);
/// The batch of `matrices`, followed by `sizes`.
Shape batchedShape(const Tensor &matrices, llvm::ArrayRef<Size> sizes);
/// `x`, with its batch broadcast against that of `other`.
Tensor batchedLike(const Tensor &x, const Tensor &other);
inline Size diagonalLength(const Tensor &x) { return min(x.size(-2), x.size(-1)); }

/// Each element's row, and its column, in shapes that broadcast to `x`.
inline Tensor rowsOf(const Tensor &x) { return arange(x.size(-2)).unsqueeze(1); }
inline Tensor columnsOf(const Tensor &x) { return arange(x.size(-1)); }
/// An `f64` identity for each matrix of `batch`.
Tensor identityFor(const Tensor &batch, const Size &rows, const Size &columns);
Tensor diagonalOf(const Tensor &x);
inline Tensor lowerTriangle(const Tensor &x) { return where(ge(rowsOf(x), columnsOf(x)), x, 0); }
inline Tensor upperTriangle(const Tensor &x) { return where(le(rowsOf(x), columnsOf(x)), x, 0); }
/// The symmetric matrices whose lower triangles are those of `x`.
Tensor mirrored(const Tensor &x);
inline Tensor transposedIf(bool condition, const Tensor &x) {
  return condition ? x.transpose() : x;
}
/// The rows that `indices`, a vector for each matrix, name.
Tensor takeRows(const Tensor &x, const Tensor &indices);
/// `x` with two rows exchanged. Each index is 0-dim, or a 1x1 matrix for each of `x`.
Tensor exchangeRows(const Tensor &x, const Tensor &first, const Tensor &second);

/// A power of two near the largest magnitude along `dims`. After a division by it, which is exact,
/// squares neither overflow nor vanish.
Tensor scaleOf(const Tensor &x, llvm::ArrayRef<int64_t> dims);
/// What stands for a result that was not asked for.
inline Tensor noResult(DType dtype) { return full({0}, 0, dtype); }

} // namespace kiln::ts
