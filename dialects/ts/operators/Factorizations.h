// LU, Cholesky and QR, in LAPACK's conventions. Each is a loop over the columns, whose step updates
// the whole batch under a mask. Results are `f64`, whatever the operands are.
#pragma once

#include "dialects/ts/operators/Matrices.h"

namespace kiln::ts {

/// `a - b`, for a matrix that was given in `dtype`. What is left of a cancellation far beyond that
/// precision is zero, so that a singular `f32` matrix is found to be so.
Tensor eliminate(const Tensor &a, const Tensor &b, DType dtype);
/// For each vector of `flags`, the place of the first true one counted from 1, or else 0.
Tensor firstFailure(const Tensor &flags);
/// These end the call unless every such place is 0.
void requireInvertible(const Tensor &failures);
void requirePositiveDefinite(const Tensor &failures);

/// Solves `a * x = b`. It reads one triangle of `a`, and if `isUnit` not its diagonal.
Tensor solveTriangular(const Tensor &a, const Tensor &b, bool upper, bool isUnit = false);

/// Where each of `count` rows comes from, once row `i` has changed places with `pivots[i]` in turn.
Tensor rowOrder(const Tensor &pivots, const Size &count);

struct LuFactors {
  static LuFactors of(const Tensor &matrices);

  /// The first zero pivot of each matrix.
  Tensor failures() const { return firstFailure(eq(diagonalOf(packed), 0)); }
  /// The determinant of the permutation.
  Tensor parity() const;
  Tensor determinant() const {
    return parity() * diagonalOf(packed).reduce(Combiner::Product, {-1}, false);
  }
  /// Solves `a * x = b`, or the same with the transpose of `a`.
  Tensor solve(const Tensor &b, bool transposed = false) const;

  /// U, with L below its diagonal.
  Tensor packed;
  /// Counted from 0.
  Tensor pivots;
};

struct CholeskyFactor {
  /// Reads the lower triangle.
  static CholeskyFactor of(const Tensor &matrices);

  Tensor lower;
  /// The order of the first leading minor that is not positive definite.
  Tensor failures;
};

struct QrFactors {
  static QrFactors of(const Tensor &matrices);

  /// `Q * x`, or the same with the transpose of Q. `x` has the whole batch.
  Tensor multiply(const Tensor &x, bool transposed = false) const;
  /// The first `count` columns of Q.
  Tensor basis(const Size &count) const {
    return multiply(identityFor(packed, packed.size(-2), count));
  }

  /// R, with the vector of a Householder reflection below each element of its diagonal.
  Tensor packed;
  /// The factor of each reflection, which LAPACK calls tau.
  Tensor factors;
};

} // namespace kiln::ts
