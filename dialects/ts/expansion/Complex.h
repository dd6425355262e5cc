// Complex values. They exist only in the `ts` dialect, as tuples whose field names no program can
// spell: a tensor is its `view_as_real`, and a number is two floats.
#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

bool isComplexTensor(const Datum &datum);
bool isComplexNumber(const Datum &datum);
inline bool isComplex(const Datum &datum) {
  return isComplexTensor(datum) || isComplexNumber(datum);
}
/// Whether `datum` may be complex, or be a list with such an item.
bool holdsComplex(const Datum &datum);

Datum complexTensor(const Tensor &pairs);
Datum complexNumber(const Scalar &re, const Scalar &im);
Tensor pairsOf(const Datum &tensor);

/// These take a tensor or a number, complex or not, or a list of them. None stays None.
Datum realPart(const Datum &datum);
Datum imaginaryPart(const Datum &datum);

/// PyTorch's number for the complex dtype whose parts have `dtype`.
int64_t complexCodeOf(DType dtype);
/// The dtype of the parts, if `code` is the number of a complex dtype.
std::optional<DType> partDTypeOf(const Datum &code);

/// A complex tensor that a definition computes with. The parts need only broadcast to one shape.
struct Complex {
  static Complex of(const Datum &datum, DType dtype);
  Complex to(DType dtype) const { return {re.to(dtype), im.to(dtype)}; }
  operator Datum() const;

  Tensor re, im;
};

inline Complex conjugate(const Complex &z) { return {z.re, -z.im}; }
inline Complex operator+(const Complex &a, const Complex &b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator*(const Complex &a, const Complex &b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
/// The point of the unit circle at `angle`.
inline Complex phasor(const Tensor &angle) {
  return {map(Function::Cos, angle), map(Function::Sin, angle)};
}

/// The operator that type inference calls in place of `name` where an argument is complex, such as
/// `kiln::complex_mul.Tensor`. If it is a view, its first argument is the pairs.
std::string complexFormOf(llvm::StringRef name);
/// As `OperatorTable::define`, for the complex forms of `names`.
Operator &defineComplexForm(OperatorTable &table, llvm::StringRef names, Definition definition);
/// By an operator's name, the argument that selects its complex form by being a complex dtype.
llvm::StringMap<size_t> &dtypeArguments();

} // namespace kiln::ts
