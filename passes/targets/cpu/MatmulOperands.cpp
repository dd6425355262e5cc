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

/// What a product of bytes stores its left operand as, which comes as `dtype`.
DType formOfBytes(DType dtype, TargetAttr target) {
  return std::ranges::max({dtype, U8, I8, I16}, {},
                          [&](DType form) { return largestGroup(form, I8, I32, target); });
}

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

/// Shifts each element of `lhs` by 128 to make it the other kind of byte, and takes what that adds
/// to the sums off again.
Value multiplyShifted(Graph &graph, Value lhs, Value rhs) {
  DType form = dtypeOf(lhs) == I8 ? U8 : I8;
  int64_t shift = form == U8 ? 128 : -128;
  Value shifted = beneathViews(graph, lhs, [&](Value bytes) {
    Value signBit = graph.integerConstant(shift, shapeOf(bytes), form);
    return graph.map(Function::Xor, {graph.cast(bytes, form), signBit});
  });
  Value sums = multiply(graph, shifted, rhs, I32);
  Value totals = graph.transpose(graph.reduce(Combiner::Sum, graph.cast(rhs, I32), 2));
  Value added =
      graph.map(Function::Mul, {totals, graph.integerConstant(shift, shapeOf(totals), I32)});
  return graph.map(Function::Sub, {sums, graph.broadcast(added, shapeOf(sums))});
}

Value multiplyBytes(Graph &graph, exec::RowMatmulOp op, TargetAttr target) {
  Value lhs = op.getLhs(), rhs = withExpansionLast(graph, op.getRhs());
  DType form = formOfBytes(dtypeOf(lhs), target);
  if (form == I16)
    lhs = castBeneathViews(graph, lhs, I16);
  if (int64_t unit = runMultiple(op, target); mod(shapeOf(lhs).back(), unit) != 0) {
    Shape shape = shapeOf(lhs);
    shape[1] = shapeOf(rhs)[1];
    lhs = padToMultiple(graph, lhs, unit);
    rhs = graph.reshape(padToMultiple(graph, graph.reshape(rhs, shape), unit),
                        {shape[0], shape[1], shape[2] * shapeOf(lhs).back()});
  }
  return dtypeOf(lhs) == form ? multiply(graph, lhs, rhs, I32) : multiplyShifted(graph, lhs, rhs);
}

/// Whether a microkernel multiplies the op's operands without widening them.
bool takesAsStored(exec::RowMatmulOp op, TargetAttr target) {
  return llvm::any_of(
      microkernelsFor(dtypeOf(op.getLhs()), dtypeOf(op.getRhs()), dtypeOf(op), target),
      [&](const Microkernel *each) {
        return each->product.isNarrow() && mod(shapeOf(op.getLhs()).back(), each->stride()) == 0;
      });
}

} // namespace

int64_t runMultiple(Operation *op, TargetAttr target) {
  DType lhs = dtypeOf(op->getOperand(0));
  int64_t multiple = 0;
  for (TargetAttr peer : target.sharersOfWeights())
    multiple =
        std::max(multiple, sumsBytes(op) ? largestGroup(formOfBytes(lhs, peer), I8, I32, peer)
                                         : largestGroup(lhs, dtypeOf(op->getOperand(1)),
                                                        dtypeOf(op->getResult(0)), peer));
  return multiple;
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
  if (!isHalf(dtypeOf(op.getLhs())) || takesAsStored(op, target))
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
