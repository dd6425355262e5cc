// Interval arithmetic on core ops.
#pragma once

#include "dialects/kiln/Ops.h"

#include <cmath>

namespace kiln::precision {

/// Holds a tensor's finite elements. Every float dtype can hold the others.
struct Range {
  double low = -INFINITY;
  double high = INFINITY;

  double magnitude() const { return std::max(-low, high); }
  /// The smallest magnitude.
  double least() const { return std::max({0.0, low, -high}); }
  bool isKnown() const { return std::isfinite(magnitude()); }
  bool mayChangeSign() const { return low < 0 && high > 0; }
};

/// The range of `op`'s one result, given those of its operands.
Range rangeOf(mlir::Operation *op, llvm::ArrayRef<Range> operands);

/// What any tensor of `dtype` lies in, where that says something.
Range rangeOf(DType dtype);

/// How many elements a sum or a product combines. Nothing for any other op.
std::optional<Size> termsOf(mlir::Operation *op);

/// How many products each result of a matmul or a convolution adds up.
Size depthOf(mlir::Operation *contraction);

struct Contents {
  Range range;
  bool areIntegers = false;
  bool areFinite = true;
};

/// Reads an `f32` parameter. Of other dtypes, nothing is learned.
mlir::FailureOr<Contents> contentsOf(ParamOp parameter);

} // namespace kiln::precision
