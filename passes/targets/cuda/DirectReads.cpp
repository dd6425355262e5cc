#include "passes/targets/cuda/DirectReads.h"

#include "passes/graph/Views.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kiln {
namespace {

bool padsWithZeros(InsertOp op) {
  auto fill = skipViews(op.getBase()).getDefiningOp<ConstantOp>();
  return fill &&
         (matchPattern(fill.getValue(), m_PosZeroFloat()) ||
          matchPattern(fill.getValue(), m_Zero())) &&
         llvm::all_of(op.getSteps(), [](const Size &step) { return step == 1; });
}

/// An element, as it is followed back from a use.
struct Trail {
  /// Gives the use that it has passed, or null at the end of the views and padding.
  OpOperand *step() {
    Operation *op = value.getDefiningOp();
    auto insert = dyn_cast_if_present<InsertOp>(op);
    if (insert ? !padsWithZeros(insert) : !isView(value))
      return nullptr;
    OpOperand &use = insert ? insert.getUpdateMutable() : op->getOpOperand(0);
    if (insert)
      enter(insert);
    else
      index = cast<ViewOpInterface>(op).sourceIndex(index);
    value = use.get();
    return &use;
  }

  void enter(InsertOp op) {
    for (auto [position, start, part, whole] :
         llvm::zip_equal(index, op.getStarts(), shapeOf(op.getUpdate()), shapeOf(op))) {
      if (part == whole)
        continue;
      position = position - start;
      conditions.append({lessOrEqual(0, position), less(position, part)});
    }
  }

  std::optional<DirectRead> asVector(const Size &lane) const {
    Size first = linearize(index, shapeOf(value)) - lane;
    auto varies = [&](const Size &size) {
      return !lane.isConstant() && size.uses(*lane.symbolName());
    };
    if (varies(first) || llvm::any_of(conditions, varies))
      return std::nullopt;
    return DirectRead{value, first, conditions};
  }

  Value value;
  Index index;
  Shape conditions;
};

} // namespace

std::optional<DirectRead> traceVector(Value value, Index index, const Size &lane) {
  Trail trail{value, std::move(index)};
  while (trail.step()) {
  }
  return trail.asVector(lane);
}

OpOperand &furthestContiguousUse(OpOperand &operand) {
  Shape shape = shapeOf(operand.get());
  Trail trail{operand.get(), symbolicIndex("#", shape)};
  // A convolution's runs may have one channel.
  size_t dim = shape.size() - (shape.back() == 1 ? 2 : 1);
  Size lane = trail.index[dim];
  // Short stretches will do, such as the heads of an attention's result.
  constexpr int64_t kStretch = 8;
  if (mod(shape[dim], kStretch) == 0) {
    lane = Size::index("#lane", kStretch);
    trail.index[dim] = Size::index("#stretch", floorDiv(shape[dim], kStretch)) * kStretch + lane;
  }
  OpOperand *furthest = &operand;
  while (OpOperand *use = trail.step())
    if (trail.asVector(lane))
      furthest = use;
  return *furthest;
}

} // namespace kiln
