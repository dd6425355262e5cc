// Eigenvalues and singular values, by Jacobi's rotations. Results are `f64`.
#pragma once

#include "dialects/ts/operators/Matrices.h"

namespace kiln::ts {

/// The eigenvalues in ascending order, and the eigenvectors as columns. Reads the lower triangle.
TensorPair eigensystem(const Tensor &matrices);
Tensor eigenvalues(const Tensor &matrices);

/// A matrix is `left * diag(values) * rightᵀ`. The values descend.
struct SingularSystem {
  /// With `isFull`, both `left` and `right` are square.
  static SingularSystem of(const Tensor &matrices, bool isFull = false);

  Tensor left;
  Tensor values;
  Tensor right;
};
Tensor singularValues(const Tensor &matrices);

} // namespace kiln::ts
