// The constants of a graph, and when two of them count as one.
#pragma once

#include "dialects/kiln/Types.h"

namespace kiln {

/// The float that fills `value`, if a few ops compute that from constants. A named parameter can be
/// given new values, so it is none.
std::optional<double> numberOf(mlir::Value value);

/// The bytes of the parameter that `value` reads, if that has no name.
std::optional<llvm::ArrayRef<char>> constantBytesOf(mlir::Value value);

/// Whether two numbers differ by no more than a few roundings to `dtype`.
bool areEqualWhenRounded(double a, double b, DType dtype);

/// The same, or in `f32` one is the other as people write it: 0.7071 or 1 / 1.4142 for the root of
/// a half. That takes four digits or more, and an error of at most 2 parts in 100,000.
bool areSameCoefficient(double a, double b, DType dtype);

} // namespace kiln
