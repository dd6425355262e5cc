#include "dialects/kiln/Indexing.h"

using namespace mlir;

namespace kiln {
namespace {

/// Rewrites one `mod(a, b)` as `a - b * div(a, b)`, if that cancels a division.
std::optional<Size> cancelDivision(const Size &offset) {
  for (const Size::Term &term : offset.variableTerms())
    for (const auto &factor : term.factors) {
      if (factor->kind != Atom::Kind::Mod)
        continue;
      const Size &a = factor->operands[0];
      const Size &b = factor->operands[1];
      Size remainder = Size::of(factor);
      Size multiplier;
      for (const Size::Term &other : offset.variableTerms())
        multiplier += divideExactly(Size::of(other), remainder).value_or(0);
      Size candidate = offset + multiplier * (a - b * floorDiv(a, b) - remainder);
      if (candidate.str().size() < offset.str().size())
        return candidate;
    }
  return std::nullopt;
}

/// The fewest leading dimensions of each shape that hold as many elements.
std::pair<size_t, size_t> leadingGroup(ArrayRef<Size> a, ArrayRef<Size> b) {
  for (size_t total = 1; total < a.size() + b.size(); ++total)
    for (size_t i = total - std::min(total, b.size()); i <= std::min(total, a.size()); ++i)
      if (product(a.take_front(i)) == product(b.take_front(total - i)))
        return {i, total - i};
  return {a.size(), b.size()};
}

} // namespace

/// Splits only the groups of dimensions that a reshape changes, which keeps the rest simple.
Index reshapeIndex(ArrayRef<Size> index, ArrayRef<Size> from, ArrayRef<Size> to) {
  Index result;
  while (!from.empty() && !to.empty()) {
    auto [fromCount, toCount] = leadingGroup(from, to);
    Size offset = linearize(index.take_front(fromCount), from.take_front(fromCount));
    result.append(delinearize(offset, to.take_front(toCount)));
    index = index.drop_front(fromCount);
    from = from.drop_front(fromCount);
    to = to.drop_front(toCount);
  }
  result.append(to.size(), 0);
  return result;
}

Index symbolicIndex(StringRef prefix, ArrayRef<Size> shape) {
  Index index;
  for (auto [dim, extent] : llvm::enumerate(shape))
    index.push_back(Size::index((prefix + Twine(dim)).str(), extent));
  return index;
}

Size linearize(ArrayRef<Size> index, ArrayRef<Size> shape) {
  Size offset;
  for (auto [position, extent] : llvm::zip_equal(index, shape))
    offset = extent == 1 ? offset : offset * extent + position;
  while (std::optional<Size> simpler = cancelDivision(offset))
    offset = *simpler;
  return offset;
}

Index delinearize(const Size &offset, ArrayRef<Size> shape) {
  Index index(shape.size());
  Size stride = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] == 1)
      continue;
    Size quotient = floorDiv(offset, stride);
    index[dim] = product(shape.take_front(dim)) == 1 ? quotient : mod(quotient, shape[dim]);
    stride *= shape[dim];
  }
  return index;
}

Access traceViews(Value value, Index index, Value last) {
  while (auto view = value == last ? nullptr : value.getDefiningOp<ViewOpInterface>()) {
    index = view.sourceIndex(index);
    value = view->getOperand(0);
  }
  return {value, linearize(index, shapeOf(value))};
}

} // namespace kiln
