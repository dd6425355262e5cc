#pragma once

#include "dialects/kiln/Types.h"

#include "mlir/IR/OpDefinition.h"

namespace kiln {

/// An element's position along each dimension.
using Index = Shape;

/// What an inlinable op says its element with. A target emits code for each step; an analysis may
/// only watch which elements are read, and give null values.
class ElementBuilder {
public:
  using Value = mlir::Value;

  virtual ~ElementBuilder() = default;

  virtual Value at(Value tensor, Index index) = 0;
  /// The same where `index` is in range and `conditions` hold, and `otherwise` elsewhere.
  virtual Value atIfInside(Value tensor, Index index, Shape conditions, Value otherwise) = 0;
  /// The same where the `bool` element `condition` is true.
  virtual Value atWhere(Value condition, Value tensor, const Index &index, Value otherwise) = 0;

  virtual Value constant(mlir::TypedAttr value, DType dtype) = 0;
  virtual Value zero(DType dtype) = 0;
  /// From a size to an `i64` element, and from one in `0..extent` to a size.
  virtual Value evaluate(const Size &size) = 0;
  virtual Size name(Value element, const Size &extent) = 0;

  /// `dtype` is that of the last operand.
  virtual Value apply(Function function, DType dtype, llvm::ArrayRef<Value> operands) = 0;
  virtual Value convert(Value element, DType from, DType to) = 0;
  /// A product of `f32` elements, which a sum may take without rounding it first.
  virtual Value scale(Value element, Value factor) = 0;
  /// The integer nearest to an `f32` element, plus `zero`, clamped to the 8 bits of `dtype`.
  virtual Value saturate(Value element, Value zero, DType dtype) = 0;
  /// Whether a finite `element` is beyond what `to` holds, given what it converts to.
  virtual Value overflows(Value element, Value converted, DType from, DType to) = 0;
  /// Where `condition` is true, fails the call with the op's `faultMessage`.
  virtual void fault(mlir::Operation *op, Value condition, llvm::ArrayRef<Value> values) = 0;
};

} // namespace kiln

#include "dialects/kiln/Interfaces.h.inc"

namespace kiln {

/// These two answer for any op.
Size contractionFlops(mlir::Operation *op);
std::string faultMessage(mlir::Operation *op);

} // namespace kiln
