// Tensor expressions, which build core ops in the current expansion.
#pragma once

#include "dialects/ts/expansion/Expansion.h"

namespace kiln::ts {

using Ints = llvm::SmallVector<int64_t, 4>;

/// An immutable tensor. Every `dim` may count from the end, and is rejected if out of range. It
/// converts to and from `mlir::Value`, so that `graph()` serves for whatever is missing here.
class Tensor {
public:
  Tensor() = default;
  Tensor(mlir::Value value) : source(value) {}
  operator mlir::Value() const { return value(); }

  /// The core tensor.
  mlir::Value value() const;
  /// The value as it was given, which may be a `ts` tensor.
  mlir::Value identity() const { return source; }

  Shape shape() const;
  DType dtype() const;
  int64_t rank() const;
  Size size(int64_t dim) const;
  Size numel() const { return product(shape()); }
  /// `dim` counted from the start. As in PyTorch, a 0-dim tensor accepts 0 and -1.
  int64_t dim(int64_t dim) const;
  /// The value of every element, if this is a constant. Only for choosing a cheaper formula: a
  /// later stage may see a constant where an earlier one did not.
  std::optional<double> splat() const;

  Tensor to(DType dtype) const;
  /// In `f32` if it is half, else unchanged.
  Tensor widen() const { return to(widened(dtype())); }

  /// The caller makes sure that the element counts agree.
  Tensor reshape(llvm::ArrayRef<Size> shape) const;
  /// Joins the dimensions from `first` to `last`, both included.
  Tensor flatten(int64_t first = 0, int64_t last = -1) const;
  Tensor unsqueeze(int64_t dim) const;
  /// Drops a dimension that has size 1.
  Tensor squeeze(int64_t dim) const;
  Tensor permute(llvm::ArrayRef<int64_t> order) const;
  Tensor transpose(int64_t a = -2, int64_t b = -1) const;
  Tensor moveDim(int64_t from, int64_t to) const;
  /// Broadcasts to `shape`, which is checked.
  Tensor expand(llvm::ArrayRef<Size> shape) const;
  /// Reshapes a vector to `rank` dimensions, so that it broadcasts along `dim`.
  Tensor along(int64_t dim, int64_t rank) const;
  /// `count` elements along `dim`. The caller makes sure that they are in bounds.
  Tensor slice(int64_t dim, const Size &start, const Size &count, const Size &step = 1) const;
  /// Drops `dim`. The caller makes sure that `index` is in bounds.
  Tensor at(int64_t dim, const Size &index) const;
  /// Replaces `dim` with the dimensions of `indices`, which are checked at run time.
  Tensor take(int64_t dim, const Tensor &indices, bool wrap = false) const;

  /// Computes in this tensor's dtype, so widen a half tensor before a sum.
  Tensor reduce(Combiner combiner, llvm::ArrayRef<int64_t> dims, bool keepDims = true) const;
  Tensor sum(llvm::ArrayRef<int64_t> dims, bool keepDims = true) const {
    return reduce(Combiner::Sum, dims, keepDims);
  }
  Tensor mean(llvm::ArrayRef<int64_t> dims, bool keepDims = true) const;

private:
  mlir::Value source;
};

/// The dimensions from `first` up to, and not including, `end`.
inline Ints dimRange(int64_t first, int64_t end) {
  return llvm::to_vector<4>(llvm::seq(first, end));
}
/// `dim` counted from the start of `rank` dimensions.
int64_t wrapDim(int64_t dim, int64_t rank);
/// The same for several, which must differ. They keep their order.
Ints wrapDims(llvm::ArrayRef<int64_t> dims, int64_t rank);
/// The dimensions that a reduction covers: all of them where `dims` is absent or empty.
Ints reducedDims(const Tensor &tensor, const std::optional<Ints> &dims = std::nullopt);
/// A Python index counted from the start, and checked.
Size wrapIndex(const Size &index, const Size &extent);
/// Sizes that a caller gave, checked not to be negative.
Shape checkedShape(llvm::ArrayRef<Size> sizes);
/// Whether a dimension of size `from` that broadcasts to `to` is known to have that size already.
bool keepsItsSize(const Size &from, const Size &to);
Shape broadcastShapes(llvm::ArrayRef<Size> a, llvm::ArrayRef<Size> b);

/// The elements that Python's `[start:end:step]` picks from `extent`, for a positive step. Where
/// there are none, `start` may lie beyond `extent`.
struct SliceRange {
  Size start;
  Size count;
};
SliceRange sliceRange(const Size &extent, const std::optional<Size> &start,
                      const std::optional<Size> &end, const Size &step = 1);

/// Requires `tensor` to have `shape`, and returns it with exactly those expressions as its sizes.
Tensor withShape(const Tensor &tensor, llvm::ArrayRef<Size> shape, const llvm::Twine &what);
void requireSameDType(const Tensor &a, const Tensor &b);
void requireFloat(const Tensor &tensor);

Tensor full(llvm::ArrayRef<Size> shape, double value, DType dtype);
/// A 0-dim tensor that holds `value`.
Tensor tensorOf(const Size &value, DType dtype = DType::I64);
/// The `i64` vector 0, 1, ... `count - 1`.
Tensor arange(const Size &count);
/// An `i64` tensor that holds each element's index along `dim`.
Tensor iota(llvm::ArrayRef<Size> shape, int64_t dim);
/// The least and the greatest value of `dtype`, 0-dim. For a float they are infinite.
Tensor lowest(DType dtype);
Tensor highest(DType dtype);

/// The tensors have one dtype. Their other sizes are checked.
Tensor concat(llvm::ArrayRef<Tensor> tensors, int64_t dim);
Tensor stack(llvm::ArrayRef<Tensor> tensors, int64_t dim);
/// As `torch.matmul`, except that half operands give an `f32` result.
Tensor matmul(const Tensor &lhs, const Tensor &rhs);
/// As `torch.nn.functional.linear`, with the same exception.
Tensor linear(const Tensor &input, const Tensor &weight, const std::optional<Tensor> &bias);
Tensor softmax(const Tensor &input, int64_t dim, bool safe = false);

/// An operand of an elementwise function: a tensor, or a number that takes the others' dtype.
struct Element {
  Element(const Tensor &tensor) : tensor(tensor) {}
  Element(double number) : number(number) {}

  std::optional<Tensor> tensor;
  double number = 0;
};

/// Broadcasts as PyTorch does. It does not promote: tensors of different dtypes are rejected, as
/// is a dtype that `function` does not take.
Tensor map(Function function, llvm::ArrayRef<Element> operands);
inline Tensor map(Function function, const Tensor &x) { return map(function, {Element(x)}); }
inline Tensor map(Function function, const Element &a, const Element &b) {
  return map(function, {a, b});
}

inline Tensor operator-(const Tensor &x) { return map(Function::Neg, x); }
inline Tensor operator~(const Tensor &x) { return map(Function::Not, x); }
inline Tensor operator+(const Element &a, const Element &b) { return map(Function::Add, a, b); }
inline Tensor operator-(const Element &a, const Element &b) { return map(Function::Sub, a, b); }
inline Tensor operator*(const Element &a, const Element &b) { return map(Function::Mul, a, b); }
/// Integers round towards zero.
inline Tensor operator/(const Element &a, const Element &b) { return map(Function::Div, a, b); }
inline Tensor operator%(const Element &a, const Element &b) { return map(Function::Rem, a, b); }
inline Tensor operator&(const Element &a, const Element &b) { return map(Function::And, a, b); }
inline Tensor operator|(const Element &a, const Element &b) { return map(Function::Or, a, b); }
inline Tensor operator^(const Element &a, const Element &b) { return map(Function::Xor, a, b); }

inline Tensor eq(const Element &a, const Element &b) { return map(Function::Eq, a, b); }
inline Tensor ne(const Element &a, const Element &b) { return map(Function::Ne, a, b); }
inline Tensor lt(const Element &a, const Element &b) { return map(Function::Lt, a, b); }
inline Tensor le(const Element &a, const Element &b) { return map(Function::Le, a, b); }
inline Tensor gt(const Element &a, const Element &b) { return lt(b, a); }
inline Tensor ge(const Element &a, const Element &b) { return le(b, a); }
inline Tensor isNan(const Tensor &x) { return ne(x, x); }

inline Tensor minimum(const Element &a, const Element &b) { return map(Function::Min, a, b); }
inline Tensor maximum(const Element &a, const Element &b) { return map(Function::Max, a, b); }
inline Tensor clamp(const Tensor &x, const Element &low, const Element &high) {
  return minimum(maximum(x, low), high);
}
/// One of `a` and `b` must be a tensor.
inline Tensor where(const Tensor &condition, const Element &a, const Element &b) {
  return map(Function::Select, {condition, a, b});
}

inline Tensor abs(const Tensor &x) { return map(Function::Abs, x); }
inline Tensor floor(const Tensor &x) { return map(Function::Floor, x); }
inline Tensor sqrt(const Tensor &x) { return map(Function::Sqrt, x); }
inline Tensor exp(const Tensor &x) { return map(Function::Exp, x); }
inline Tensor log(const Tensor &x) { return map(Function::Log, x); }
inline Tensor tanh(const Tensor &x) { return map(Function::Tanh, x); }
inline Tensor erf(const Tensor &x) { return map(Function::Erf, x); }
inline Tensor sigmoid(const Tensor &x) { return map(Function::Sigmoid, x); }

/// Python's `//` and `%`.
Tensor floorDivide(const Tensor &a, const Tensor &b);
Tensor remainder(const Tensor &a, const Tensor &b);

} // namespace kiln::ts
