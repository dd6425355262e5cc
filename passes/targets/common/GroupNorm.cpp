#include "passes/targets/common/GroupNorm.h"

using namespace mlir;

namespace kiln {

std::optional<GroupNorm> GroupNorm::endingIn(Operation *op) {
  // Sequences with a group per channel need no reshapes.
  bool isReshaped = isa<ReshapeOp>(op);
  auto rows = dyn_cast_if_present<NormalizeOp>(isReshaped ? op->getOperand(0).getDefiningOp() : op);
  if (!rows || !rows.getCentered() || isHalf(dtypeOf(rows)))
    return std::nullopt;
  Value images = rows.getInput();
  if (auto first = images.getDefiningOp<ReshapeOp>(); first && isReshaped)
    images = first.getInput();
  Shape shape = shapeOf(images);
  if (shape.size() < 3 || images.getType() != op->getResult(0).getType())
    return std::nullopt;
  std::optional<Size> groups =
      divideExactly(product(ArrayRef(shapeOf(rows)).drop_back()), shape[0]);
  std::optional<Size> channels = groups ? divideExactly(shape[1], *groups) : std::nullopt;
  if (!channels)
    return std::nullopt;
  return GroupNorm{images, *groups, *channels, rows.getEpsilon().convertToDouble()};
}

Value GroupNorm::ofChannelsLast(Graph &graph, Value input) const {
  using enum Function;
  Shape shape = shapeOf(input);
  DType dtype = dtypeOf(input);
  ArrayRef<Size> spatial = ArrayRef(shape).drop_front().drop_back();
  Shape grouped{shape[0], groups, channelsPerGroup};
  Shape perChannel(shape.size(), 1);
  perChannel.front() = shape.front();
  perChannel.back() = shape.back();

  Value count = graph.cast(graph.size(channelsPerGroup * product(spatial), grouped), dtype);
  auto meanOf = [&](Value sums) {
    // The innermost dimension first, so that each task reads one stretch of memory.
    for (int64_t dim = std::ssize(spatial); dim > 0; --dim)
      sums = graph.reduce(Combiner::Sum, sums, dim);
    sums = graph.reduce(Combiner::Sum, graph.reshape(sums, grouped), 2);
    return graph.map(Div, {graph.broadcast(sums, grouped), count});
  };
  auto spread = [&](Value values) {
    return graph.broadcast(graph.reshape(values, perChannel), shape);
  };
  Value mean = meanOf(input);
  Value centered = graph.map(Sub, {input, spread(mean)});
  Value variance = meanOf(graph.map(Mul, {centered, centered}));
  Value deviation =
      graph.map(Sqrt, graph.map(Add, {variance, graph.constant(epsilon, grouped, dtype)}));
  Value scale = graph.map(Div, {graph.constant(1, grouped, dtype), deviation});
  // As in PyTorch. Using `centered` again would also have it stored.
  return graph.map(Sub,
                   {graph.map(Mul, {input, spread(scale)}), spread(graph.map(Mul, {mean, scale}))});
}

} // namespace kiln
