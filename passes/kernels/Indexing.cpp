#include "passes/kernels/Indexing.h"

#include "passes/graph/Views.h"

#include "llvm/ADT/TypeSwitch.h"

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

} // namespace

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

Index viewedIndex(Operation *view, ArrayRef<Size> index) {
  Shape source = shapeOf(view->getOperand(0));
  Shape result = shapeOf(view->getResult(0));
  Index viewed(index);
  llvm::TypeSwitch<Operation *>(view)
      .Case([&](ReshapeOp) { viewed = reshapeIndex(index, result, source); })
      .Case([&](PermuteOp op) {
        for (auto [position, dim] : llvm::zip_equal(index, op.getOrder()))
          viewed[dim] = position;
      })
      .Case([&](BroadcastOp) {
        for (auto [position, from, to] : llvm::zip_equal(viewed, source, result))
          if (from != to)
            position *= negate(equal(from, 1));
      })
      .Case([&](SliceOp op) {
        viewed[op.getDim()] = op.getStart() + op.getStep() * index[op.getDim()];
      })
      .Case([&](WindowOp op) {
        viewed[op.getDim()] = index[op.getDim()] * op.getStride() + index.back() * op.getDilation();
        viewed.pop_back();
      });
  return viewed;
}

Access traceViews(Value value, Index index, Value last) {
  for (; value != last && isView(value); value = value.getDefiningOp()->getOperand(0))
    index = viewedIndex(value.getDefiningOp(), index);
  return {value, linearize(index, shapeOf(value))};
}

SmallVector<Size> collectOffsets(Value value, Index index) {
  SmallVector<Size> offsets;
  SmallVector<std::pair<Value, Index>> pending{{value, std::move(index)}};
  DenseSet<Value> visited;
  while (!pending.empty()) {
    auto [next, at] = pending.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (!op) {
      offsets.push_back(linearize(at, shapeOf(next)));
      continue;
    }
    if (!visited.insert(next).second || op->hasTrait<trait::Anchor>())
      continue;
    if (auto iota = dyn_cast<IotaOp>(op))
      offsets.push_back(at[iota.getDim()]);
    if (auto concat = dyn_cast<ConcatOp>(op))
      offsets.push_back(at[concat.getDim()]);
    if (auto insert = dyn_cast<InsertOp>(op))
      for (auto [position, part, whole] :
           llvm::zip_equal(at, shapeOf(insert.getUpdate()), shapeOf(next)))
        if (part != whole)
          offsets.push_back(position);
    for (Value operand : op->getOperands())
      pending.emplace_back(operand, op->hasTrait<trait::View>() ? viewedIndex(op, at) : at);
    if (auto gather = dyn_cast<GatherOp>(op)) {
      Index &source = pending.end()[-static_cast<int>(op->getNumOperands())].second;
      source = symbolicIndex("#gathered", shapeOf(gather.getSource()));
      for (auto [position, dim] : llvm::zip_equal(source, gather.getDims()))
        if (dim >= 0)
          position = at[dim];
    }
  }
  return offsets;
}

bool isScattered(const Size &offset, StringRef lane) {
  return offset.uses(lane) && (offset - Size::symbol(lane)).uses(lane);
}

int64_t countGathers(Value value, const Index &index, const Size &position, int64_t width) {
  Size spread = Size::symbol("#vector") * width + Size::index("#lane", width);
  return llvm::count_if(collectOffsets(value, index), [&](const Size &offset) {
    return isScattered(offset.substitute(*position.symbolName(), spread), "#lane");
  });
}

bool isReadableAsRuns(Value lhs, Value source) {
  Index at = symbolicIndex("#", shapeOf(lhs));
  auto offset = [&](Index index) { return traceViews(lhs, std::move(index), source).offset; };
  Size rowStart = offset({at[0], at[1], 0, 0});
  Size runStart = offset({0, 0, at[2], 0}) - offset({0, 0, 0, 0});
  return offset(at) == rowStart + runStart + at[3];
}

} // namespace kiln
