// PyTorch's rules for dimensions, indices and broadcasting.

#include "dialects/kiln/SizeAtoms.h"
#include "dialects/ts/expansion/Tensor.h"

using llvm::ArrayRef;

namespace kiln::ts {
namespace {

std::set<std::string> symbolsOf(const Size &size) {
  std::set<std::string> symbols;
  size.forEachSymbol([&](llvm::StringRef name) { symbols.insert(name.str()); });
  return symbols;
}

/// The size that `a` and `b` broadcast to, if they do. Both are then checked against it.
Size broadcastSize(const Size &a, const Size &b) {
  if (a == b || b == 1)
    return a;
  if (a == 1)
    return b;
  if (a.isConstant() || b.isConstant())
    return a.isConstant() ? a : b;
  bool keepsA = keepsItsSize(a, b);
  bool keepsB = keepsItsSize(b, a);
  if (keepsA && keepsB)
    return b.str().size() < a.str().size() ? b : a;
  if (symbolsOf(a) == symbolsOf(b) && (provablyNonNegative(a - b) || provablyNonNegative(b - a)))
    return max(a, b);
  if (keepsA || keepsB)
    return keepsA ? a : b;
  // A choice between two names has three terms, and each further one would double them.
  Size choice = select(equal(a, 1), b, a);
  return choice.variableTerms().size() > 3 ? enclose(choice) : choice;
}

/// Whether `size` is so small that adding a tensor's size to it cannot wrap.
bool isLikeASize(const Size &size) {
  constexpr int kSizeBits = 56;
  return llvm::isInt<kSizeBits>(size.lowerBound().value_or(INT64_MIN)) &&
         llvm::isInt<kSizeBits>(size.upperBound().value_or(INT64_MAX));
}

/// A bound of a slice, counted from the start. A start is at least 0, and an end at most `extent`.
/// Past the other limit the slice is empty anyway, and not to clamp there keeps its sizes simple.
Size placeBound(const Size &bound, const Size &extent, bool isStart) {
  if (bound == extent)
    return extent;
  if (bound.isConstant() && !isLikeASize(bound))
    return bound.constantTerm() < 0 ? 0 : extent;
  bool clampsTwice = !isLikeASize(bound) || (bound.isConstant() && extent.isConstant());
  auto fromEnd = [&] {
    return isStart || clampsTwice ? maxHere(bound + extent, 0) : bound + extent;
  };
  auto fromStart = [&] { return !isStart || clampsTwice ? minHere(bound, extent) : bound; };
  Size isNegative = lessHere(bound, 0);
  if (isNegative.isConstant())
    return isNegative == 1 ? fromEnd() : fromStart();
  return select(isNegative, fromEnd(), fromStart());
}

} // namespace

int64_t wrapDim(int64_t dim, int64_t rank) {
  int64_t extent = std::max<int64_t>(rank, 1);
  if (dim < -extent || dim >= extent)
    reject("dimension {0} is out of range for {1} dimensions", {dim, rank});
  return dim < 0 ? dim + extent : dim;
}

Ints wrapDims(ArrayRef<int64_t> dims, int64_t rank) {
  Ints wrapped;
  for (int64_t dim : dims) {
    if (llvm::is_contained(wrapped, wrapDim(dim, rank)))
      reject("dimension {0} appears more than once", {dim});
    wrapped.push_back(wrapDim(dim, rank));
  }
  return wrapped;
}

Ints reducedDims(const Tensor &tensor, const std::optional<Ints> &dims) {
  Ints wrapped = wrapDims(dims.value_or(Ints()), tensor.rank());
  return wrapped.empty() || tensor.rank() == 0 ? dimRange(0, tensor.rank()) : wrapped;
}

Size wrapIndex(const Size &index, const Size &extent) {
  Size wrapped = select(lessHere(index, 0), index + extent, index);
  require(both(lessOrEqual(-extent, index), less(index, extent)),
          "index {0} is out of range for a size of {1}", {index, extent});
  return wrapped;
}

Shape checkedShape(ArrayRef<Size> sizes) {
  for (const Size &size : sizes)
    require(lessOrEqual(0, size), "the size {0} is negative", {size});
  return Shape(sizes);
}

bool keepsItsSize(const Size &from, const Size &to) {
  // Neither is negative, though its expression may not show that.
  return from != 1 &&
         (max(from, 0) == max(to, 0) || isKnown(equal(from, to)) || isKnown(less(1, from)));
}

Shape broadcastShapes(ArrayRef<Size> a, ArrayRef<Size> b) {
  bool firstIsLonger = a.size() >= b.size();
  Shape result(firstIsLonger ? a : b);
  for (auto [size, x, y] : llvm::zip(llvm::reverse(result), llvm::reverse(a), llvm::reverse(b))) {
    size = broadcastSize(x, y);
    if (x.isConstant() && y.isConstant() && x != y && x != 1 && y != 1)
      reject("shapes " + toString(a) + " and " + toString(b) + " do not broadcast");
    for (const Size &operand : {x, y})
      if (operand != size)
        require(either(equal(operand, size), equal(operand, 1)),
                "sizes {0} and {1} do not broadcast", {x, y});
  }
  return result;
}

SliceRange sliceRange(const Size &extent, const std::optional<Size> &start,
                      const std::optional<Size> &end, const Size &step) {
  require(less(0, step), "a slice's step must be positive, not {0}", {step});
  Size first = start && start != 0 ? placeBound(*start, extent, /*isStart=*/true) : 0;
  Size last = end ? placeBound(*end, extent, /*isStart=*/false) : extent;
  Size length = last - first == extent ? extent : maxHere(last - first, 0);
  return {first, floorDiv(length - 1, step) + 1};
}

Tensor withShape(const Tensor &tensor, ArrayRef<Size> shape, const llvm::Twine &what) {
  Shape actual = tensor.shape();
  auto differ = [](auto sizes) { return equal(std::get<0>(sizes), std::get<1>(sizes)) == 0; };
  if (actual.size() != shape.size() || llvm::any_of(llvm::zip(actual, shape), differ))
    reject(what + " has shape " + toString(actual) + ", not " + toString(shape));
  for (auto [got, wanted] : llvm::zip_equal(actual, shape))
    require(equal(got, wanted), what + " has a size of {0}, not {1}", {got, wanted});
  return tensor.reshape(shape);
}

void requireSameDType(const Tensor &a, const Tensor &b) {
  if (a.dtype() != b.dtype())
    reject("expected one dtype, but got " + nameOf(a.dtype()) + " and " + nameOf(b.dtype()));
}

void requireFloat(const Tensor &tensor) {
  if (!isFloat(tensor.dtype()))
    reject("expected a floating-point tensor, but got " + nameOf(tensor.dtype()));
}

} // namespace kiln::ts
