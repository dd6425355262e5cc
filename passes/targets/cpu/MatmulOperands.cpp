#include "passes/targets/cpu/MatmulOperands.h"

#include "dialects/exec/Lifetimes.h"
#include "passes/graph/Views.h"
#include "passes/targets/common/ByteWeights.h"
#include "passes/targets/common/Layout.h"
#include "passes/targets/cpu/Architecture.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

using enum DType;

/// What the left operand of a product of bytes is stored as.
DType formOfBytes(TargetAttr target) { return largestGroup(U8, I8, I32, target) > 0 ? U8 : I16; }

bool sumsBytes(Operation *op) {
  return isByte(dtypeOf(op->getOperand(1))) && dtypeOf(op->getResult(0)) == I32;
}

Value multiply(Graph &graph, Value lhs, Value rhs, DType sums) {
  return exec::RowMatmulOp::create(graph.builder, graph.location, lhs, rhs, sums);
}

/// Moves a reshape from the expanded values to their nibbles, so that the matmul finds those.
Value withExpansionLast(Graph &graph, Value rhs) {
  auto expansion = exec::skipReshapes(rhs).getDefiningOp<ExpandNibblesOp>();
  Shape shape = shapeOf(rhs);
  if (!expansion || shapeOf(expansion).back() != shape.back())
    return rhs;
  shape.back() = ExpandNibblesOp::storedLength(shape.back());
  return ExpandNibblesOp::create(graph.builder, graph.location,
                                 graph.reshape(expansion.getInput(), shape));
}

/// Adds 128 to each element of `lhs`, and takes what that adds to the sums off again.
Value multiplySigned(Graph &graph, Value lhs, Value rhs) {
  constexpr int64_t kShift = 128;
  Value shifted = beneathViews(graph, lhs, [&](Value bytes) {
    Value signBit = graph.integerConstant(kShift, shapeOf(bytes), U8);
    return graph.map(Function::Xor, {graph.cast(bytes, U8), signBit});
  });
  Value sums = multiply(graph, shifted, rhs, I32);
  Value totals = graph.transpose(graph.reduce(Combiner::Sum, graph.cast(rhs, I32), 2));
  Value added =
      graph.map(Function::Mul, {totals, graph.integerConstant(kShift, shapeOf(totals), I32)});
  return graph.map(Function::Sub, {sums, graph.broadcast(added, shapeOf(sums))});
}

Value multiplyBytes(Graph &graph, exec::RowMatmulOp op, TargetAttr target) {
  Value lhs = op.getLhs(), rhs = withExpansionLast(graph, op.getRhs());
  if (formOfBytes(target) == I16)
    lhs = castBeneathViews(graph, lhs, I16);
  if (int64_t unit = runMultiple(op, target); mod(shapeOf(lhs).back(), unit) != 0) {
    Shape shape = shapeOf(lhs);
    shape[1] = shapeOf(rhs)[1];
    lhs = padToMultiple(graph, lhs, unit);
    rhs = graph.reshape(padToMultiple(graph, graph.reshape(rhs, shape), unit),
                        {shape[0], shape[1], shape[2] * shapeOf(lhs).back()});
  }
  return dtypeOf(lhs) == I8 ? multiplySigned(graph, lhs, rhs) : multiply(graph, lhs, rhs, I32);
}

} // namespace

int64_t runMultiple(Operation *op, TargetAttr target) {
  if (sumsBytes(op))
    return largestGroup(formOfBytes(target), I8, I32, target);
  return largestGroup(dtypeOf(op->getOperand(0)), dtypeOf(op->getOperand(1)),
                      dtypeOf(op->getResult(0)), target);
}

Value adaptMatmul(Graph &graph, exec::RowMatmulOp op, TargetAttr target) {
  if (sumsBytes(op))
    return dtypeOf(op.getRhs()) == I8 ? multiplyBytes(graph, op, target)
                                      : multiplyWidened(graph, op);
  if (dtypeOf(op) == F32 && isWidenedBytes(op.getRhs()))
    return multiply(graph, castBeneathViews(graph, op.getLhs(), F32),
                    beneathViews(graph, op.getRhs(),
                                 [](Value cast) { return cast.getDefiningOp()->getOperand(0); }),
                    F32);
  int64_t unit = runMultiple(op, target);
  if (!isHalf(dtypeOf(op.getLhs())) || (unit > 1 && mod(shapeOf(op.getLhs()).back(), unit) == 0))
    return op;
  return multiply(graph, castBeneathViews(graph, op.getLhs(), F32), op.getRhs(), F32);
}

void widenQuantizedRows(func::FuncOp function) {
  function.walk([](CastOp cast) {
    auto source = cast.getInput().getDefiningOp<QuantizeRowsOp>();
    if (!source || cast.getInput() != source.getValues() || !source.getValues().hasOneUse() ||
        dtypeOf(cast) != I16)
      return;
    source.getValues().setType(cast.getType());
    cast.replaceAllUsesWith(source.getValues());
    cast.erase();
  });
}

} // namespace kiln::cpu
