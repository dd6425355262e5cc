#include "passes/graph/Rotation.h"
#include "passes/targets/common/Layout.h"
#include "passes/targets/common/Scores.h"
#include "passes/targets/linalg/Lowering.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::linalg {
namespace {

/// All the rows of a tensor at once.
struct EachRow {
  using Element = EachElement;
  using Mapping = function_ref<Element(const Element &)>;

  Element combine(Combiner combiner, Mapping term) const {
    Value combined = x.graph->reduce(combiner, term(x).value, {rankOf(x.value) - 1});
    return {x.graph, x.graph->broadcast(combined, shapeOf(x.value))};
  }
  void update(Mapping mapping) { x = mapping(x); }
  Element count() const {
    Shape shape = shapeOf(x.value);
    return {x.graph, x.graph->cast(x.graph->size(shape.back(), shape), dtypeOf(x.value))};
  }
  static Element expOfNegative(const Element &y) { return y.map(Function::Exp, y.value); }
  static Element sqrt(const Element &y) { return y.map(Function::Sqrt, y.value); }

  Element x;
};

Value normalize(Graph &graph, NormalizeOp op) {
  Value input = op.getInput();
  EachRow row{{&graph, graph.cast(input, widened(dtypeOf(input)))}};
  rows::normalize(row, op);
  return graph.cast(row.x.value, dtypeOf(input));
}

Value softmax(Graph &graph, Value input, bool safe, bool expands) {
  EachRow row{{&graph, graph.cast(input, widened(dtypeOf(input)))}};
  if (expands) {
    rows::softmax(row, safe);
    return graph.cast(row.x.value, dtypeOf(input));
  }
  EachElement weights{&graph, graph.softmax(row.x.value)};
  if (safe)
    weights = row.combine(Combiner::Max, std::identity())
                  .equals(-INFINITY)
                  .select(weights.like(0), weights);
  return graph.cast(weights.value, dtypeOf(input));
}

Value attend(Graph &graph, AttentionOp op, bool expandsSoftmax) {
  Value weights = softmax(graph, buildScores(graph, op).value, op.getSafe(), expandsSoftmax);
  return graph.matmul(weights, graph.cast(op.getValue(), dtypeOf(op)));
}

Value saturate(const EachElement &steps, const EachElement &zero, DType dtype) {
  EachElement least = steps.like(isUnsigned(dtype) ? 0 : INT8_MIN);
  EachElement most = steps.like(isUnsigned(dtype) ? UINT8_MAX : INT8_MAX);
  EachElement shifted = steps.map(Function::Round, steps.value) + zero;
  EachElement raised = steps.map(Function::Lt, {least.value, shifted.value}).select(shifted, least);
  return steps.graph->cast(raised.min(most).value, dtype);
}

Value quantize(Graph &graph, QuantizeOp op) {
  EachElement x{&graph, op.getInput()}, scale{&graph, op.getScale()};
  return saturate(x * (x.like(1) / scale), {&graph, graph.cast(op.getZero(), DType::F32)},
                  dtypeOf(op));
}

Value dequantize(Graph &graph, DequantizeOp op) {
  auto wide = [&](Value value) { return EachElement{&graph, graph.cast(value, DType::I32)}; };
  Value steps = graph.cast((wide(op.getInput()) - wide(op.getZero())).value, DType::F32);
  return graph.map(Function::Mul, {steps, op.getScale()});
}

SmallVector<Value> quantizeRows(Graph &graph, QuantizeRowsOp op) {
  Value blocks = padToMultiple(graph, op.getInput(), op.getBlock());
  EachElement x{&graph, rotateBlocks(graph, blocks, op.getBlock())};
  int64_t last = rankOf(blocks) - 1;
  EachElement top{&graph, graph.reduce(Combiner::Max, graph.map(Function::Abs, x.value), last)};
  EachElement scales = top / top.like(QuantizeRowsOp::kMostSteps) + top * top.like(0);
  EachElement steps = x / EachElement{&graph, graph.broadcast(scales.value, shapeOf(blocks))};
  Value bytes = saturate(steps, x.like(QuantizeRowsOp::kZeroPoint), DType::U8);
  return {graph.cast(bytes, dtypeOf(op.getValues())), scales.value};
}

Value expandNibbles(Graph &graph, ExpandNibblesOp op) {
  using Op = ExpandNibblesOp;
  Size blocks = floorDiv(product(shapeOf(op)), Op::kBlock);
  Shape groups{blocks, 2, Op::kGroup};
  Value stored = graph.reshape(op.getInput(), {blocks, Op::kStoredBlock});
  auto ofGroups = [&](int64_t first) {
    Value header = graph.reshape(graph.slice(stored, 1, first, 2, 2), {blocks, 2, 1});
    return EachElement{&graph, graph.broadcast(header, groups)};
  };
  Value pairs =
      graph.reshape(graph.slice(stored, 1, Op::kHeader, Op::kGroup), {blocks, 1, Op::kGroup});
  EachElement group{&graph, graph.cast(graph.iota(groups, 1), DType::I8)};
  Value shifted =
      graph.map(Function::Shr, {graph.broadcast(pairs, groups), (group * group.like(4)).value});
  EachElement nibbles = group.map(Function::And, {shifted, group.like(15).value});
  return graph.reshape((nibbles * ofGroups(0) + ofGroups(1)).value, shapeOf(op));
}

/// linalg would take every byte to be signed.
Value widenFactors(Graph &graph, Operation *op) {
  if (!isByte(dtypeOf(op->getOperand(0))) || dtypeOf(op->getResult(0)) != DType::I32)
    return nullptr;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return graph.cast(operand, DType::I32); });
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

Value expand(Graph &graph, Operation *op, bool expandsSoftmax) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case(
          [&](SoftmaxOp op) { return softmax(graph, op.getInput(), op.getSafe(), expandsSoftmax); })
      .Case([&](NormalizeOp op) { return normalize(graph, op); })
      .Case<MatmulOp, ConvOp>([&](Operation *) { return widenFactors(graph, op); })
      .Case([&](AttentionOp op) { return attend(graph, op, expandsSoftmax); })
      .Case([&](QuantizeOp op) { return quantize(graph, op); })
      .Case([&](DequantizeOp op) { return dequantize(graph, op); })
      .Case([&](ExpandNibblesOp op) { return expandNibbles(graph, op); })
      .Default(Value());
}

} // namespace

void expandComposites(func::FuncOp function, bool expandsSoftmax) {
  function.walk([&](Operation *op) {
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    if (auto rows = dyn_cast<QuantizeRowsOp>(op))
      op->replaceAllUsesWith(quantizeRows(graph, rows));
    else if (Value result = expand(graph, op, expandsSoftmax))
      op->getResult(0).replaceAllUsesWith(result);
    else
      return;
    op->erase();
  });
}

} // namespace kiln::linalg
