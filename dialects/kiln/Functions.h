// The rules of the elementwise functions.
#pragma once

#include "dialects/kiln/Types.h"

namespace kiln {

enum class PrecisionClass : uint8_t { None, AlwaysLow, FollowsOperands, NeverLow };

struct FunctionRules {
  int arity;
  bool takesBool;
  bool takesInteger;
  bool takesFloat;
  bool givesBool;
  PrecisionClass precision;
  /// Whether it costs so much more than a load that a fused kernel should not compute it twice.
  bool expensive;

  bool takes(DType dtype) const {
    return isFloat(dtype) ? takesFloat : isInteger(dtype) ? takesInteger : takesBool;
  }
};

FunctionRules rulesOf(Function function);

/// The function that a combiner applies to two values.
Function functionOf(Combiner combiner);

/// What mixed precision does with `op`.
PrecisionClass precisionClassOf(mlir::Operation *op);

} // namespace kiln
