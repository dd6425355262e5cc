#pragma once

#include "dialects/ts/expansion/Tensor.h"

namespace kiln::ts {

/// A Python bool, int or float, which may be known only at run time.
class Scalar {
public:
  enum class Kind : uint8_t { Bool, Int, Float };

  Scalar() = default;
  /// `condition` is 0 or 1.
  static Scalar boolean(const Size &condition);
  static Scalar integer(const Size &value);
  static Scalar real(double value);
  /// `value` is a 0-dim `f64` tensor.
  static Scalar real(const Tensor &value);
  /// The value of a tensor with one element, as `Tensor.item` gives it.
  static Scalar item(const Tensor &tensor);

  /// `bool`, `i64` or `f64`.
  static DType dtypeOf(Kind kind);
  /// The kind that an element of a tensor of `dtype` becomes.
  static Kind kindOf(DType dtype);

  Kind kind() const { return valueKind; }
  bool isFloat() const { return valueKind == Kind::Float; }
  /// `bool`, `int` or `float`.
  llvm::StringRef typeName() const;
  DType dtype() const { return dtypeOf(valueKind); }
  /// The dtype of a tensor made from this alone: `bool`, `i64` or the default.
  DType inferredDType() const { return isFloat() ? defaultDType() : dtype(); }

  /// The value, if it is known now.
  std::optional<double> constant() const;
  /// The tensor that holds a float which is known only at run time.
  const std::optional<Tensor> &runTimeFloat() const { return tensor; }

  /// Python's `bool(x)`, `int(x)` and `float(x)`.
  Size toBool() const;
  Size toInt() const;
  Scalar toFloat() const;
  /// A 0-dim tensor, converted as `Tensor.to` converts.
  Tensor to(DType dtype) const;
  /// The same, but a value that `dtype` cannot hold is rejected, as a fill value is.
  Tensor toChecked(DType dtype) const;

  /// Whether two scalars are provably the same.
  bool isSameAs(const Scalar &other) const;

private:
  Kind valueKind = Kind::Int;
  Size whole;
  double number = 0;
  std::optional<Tensor> tensor;
};

/// Python's arithmetic and comparisons.
namespace python {

Scalar add(const Scalar &a, const Scalar &b);
Scalar subtract(const Scalar &a, const Scalar &b);
Scalar multiply(const Scalar &a, const Scalar &b);
Scalar divide(const Scalar &a, const Scalar &b);
Scalar floorDivide(const Scalar &a, const Scalar &b);
Scalar remainder(const Scalar &a, const Scalar &b);
Scalar power(const Scalar &a, const Scalar &b);
Scalar negative(const Scalar &a);
Scalar absolute(const Scalar &a);
Scalar minimum(const Scalar &a, const Scalar &b);
Scalar maximum(const Scalar &a, const Scalar &b);

Scalar eq(const Scalar &a, const Scalar &b);
Scalar ne(const Scalar &a, const Scalar &b);
Scalar lt(const Scalar &a, const Scalar &b);
Scalar le(const Scalar &a, const Scalar &b);
inline Scalar gt(const Scalar &a, const Scalar &b) { return lt(b, a); }
inline Scalar ge(const Scalar &a, const Scalar &b) { return le(b, a); }

/// A function of floats: `fold` computes it now, and `function` at run time.
Scalar apply(Function function, double (*fold)(double), const Scalar &x);
Scalar apply(Function function, double (*fold)(double, double), const Scalar &a, const Scalar &b);

} // namespace python
} // namespace kiln::ts
