#pragma once

#include "passes/targets/common/Number.h"

namespace kiln {

/// What the core ops do to elements. In registers a `bool` is an `i1`, and a half is the `f32` of
/// the same value; in memory they are a byte and 16 bits.
class Arithmetic {
public:
  using Value = mlir::Value;

  /// Without `convertsF16` or `roundsToBF16`, integer code does that.
  Arithmetic(Emitter &emitter, bool convertsF16, bool roundsToBF16 = false)
      : emitter(emitter), convertsF16(convertsF16), roundsToBF16(roundsToBF16) {}

  mlir::Type registerType(DType dtype) const;
  mlir::Type memoryType(DType dtype) const;
  Value load(DType dtype, Value base, const Size &offset, const Lanes &lanes = {});
  void store(DType dtype, Value value, Value base, const Size &offset, const Lanes &lanes = {});
  /// Between an element in memory and in a register.
  Value fromMemory(Value stored, DType dtype);
  Value toMemory(Value value, DType dtype);

  Value constant(mlir::TypedAttr value, DType dtype);
  Value convert(Value value, DType from, DType to);
  /// As `ElementBuilder::saturate`.
  Value saturate(Value value, Value zero, DType dtype);
  /// Whether a finite `value` is beyond what `to` holds, given what it converts to.
  Value overflows(Value value, Value converted, DType from, DType to);

  /// `dtype` is that of the last operand. An integer divided by zero gives an unspecified value.
  Value apply(Function function, DType dtype, mlir::ValueRange operands);

  /// The order of `kiln.argsort`, in which NaN is the largest value.
  Number sortsBefore(Value a, Value b, DType dtype, bool descending);

  Value identity(Combiner combiner, DType dtype);
  /// Combines the lanes of a vector.
  Value fold(Combiner combiner, DType dtype, Value vector);

  Number number(Value value) const { return {emitter, value}; }

private:
  Value widenHalf(const Number &bits, DType dtype);
  /// Rounds an `f32` to a half `dtype`. Other dtypes need nothing.
  Value round(Value value, DType dtype);
  Value floatToInteger(const Number &value, DType to);

  Value applyToFloats(Function function, DType dtype, mlir::ValueRange operands);
  Value applyToIntegers(Function function, DType dtype, mlir::ValueRange operands);
  Value nextHalf(const Number &from, const Number &towards, DType dtype);
  Value integerPower(const Number &base, const Number &exponent, DType dtype);
  Value callLibrary(Function function, DType dtype, mlir::ValueRange operands);

  Emitter &emitter;
  bool convertsF16, roundsToBF16;
  /// The bits that halves were widened from, which spares rounding them again to store them.
  llvm::DenseMap<std::pair<Value, DType>, Value> halfBits;
};

} // namespace kiln
