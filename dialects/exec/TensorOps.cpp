// The ops that layout and packing add to kernels.

#include "dialects/exec/Ops.h"
#include "dialects/kiln/Constraints.h"

using namespace mlir;

namespace kiln::exec {

void RowMatmulOp::build(OpBuilder &builder, OperationState &state, Value lhs, Value rhs,
                        DType sums) {
  Shape shape{shapeOf(lhs)[0], shapeOf(lhs)[1], shapeOf(rhs)[1]};
  build(builder, state, tensorType(shape, sums, builder.getContext()), lhs, rhs);
}

LogicalResult RowMatmulOp::verify() {
  Constraints constraints(*this);
  Shape lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  if (!constraints.need(lhs.size() == 4 && rhs.size() == 3, "operands of rank 4 and 3"))
    return failure();
  DType left = dtypeOf(getLhs()), right = dtypeOf(getRhs());
  bool sumsBytes =
      isByte(right) && (isByte(left) || left == DType::I16) && dtypeOf(getType()) == DType::I32;
  bool widensBytes = left == DType::F32 && right == DType::I8;
  return constraints.need(rhs == Shape{lhs[0], rhs[1], lhs[2] * lhs[3]}, "rows of one length")
      .need(sumsBytes || widensBytes ||
                (left != DType::Bool && (left == right || left == widened(right))),
            "an lhs of the rhs's dtype, or of its widened dtype")
      .needResult({lhs[0], lhs[1], rhs[1]}, sumsBytes ? DType::I32 : widened(left));
}

ExpandNibblesOp RowMatmulOp::expansion() {
  bool hasWholeBlocks = mod(shapeOf(getLhs()).back(), ExpandNibblesOp::kBlock) == 0;
  return hasWholeBlocks && dtypeOf(getType()) == DType::I32
             ? getRhs().getDefiningOp<ExpandNibblesOp>()
             : nullptr;
}

OpOperand &RowMatmulOp::storedRhs() {
  ExpandNibblesOp nibbles = expansion();
  return nibbles ? nibbles.getInputMutable() : getRhsMutable();
}

Size RowMatmulOp::flops() { return 2 * product(shapeOf(getType())) * shapeOf(getRhs()).back(); }
StringRef RowMatmulOp::kernelName() { return "matmul"; }

LogicalResult PackingAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t columns,
                                  int64_t depth) {
  if (columns > 0 && depth > 0)
    return success();
  return emitError() << "a packing needs positive columns and depth";
}

Shape PackingAttr::packedShape(ArrayRef<Size> shape) const {
  return {shape[0], ceilDiv(shape[1], getColumns()), ceilDiv(shape[2], getDepth()),
          Size(getColumns()) * getDepth()};
}

static LogicalResult verifyPacking(Operation *op, Value plain, Value packed, PackingAttr packing) {
  return Constraints(op).need(rankOf(plain) == 3 && dtypeOf(plain) == dtypeOf(packed) &&
                                  shapeOf(packed) == packing.packedShape(shapeOf(plain)),
                              "a tensor of rank 3, and the panels that its packing gives");
}

LogicalResult PackOp::verify() { return verifyPacking(*this, getInput(), *this, getPacking()); }
LogicalResult UnpackOp::verify() { return verifyPacking(*this, *this, getInput(), getPacking()); }

Value PackOp::computeElement(ElementBuilder &elements, const Index &index) {
  int64_t columns = getPacking().getColumns(), depth = getPacking().getDepth();
  Index source{index[0], index[1] * columns + floorDiv(index[3], depth),
               index[2] * depth + mod(index[3], depth)};
  return elements.atIfInside(getInput(), source, {}, elements.zero(dtypeOf(getType())));
}

Index UnpackOp::sourceIndex(const Index &index) {
  int64_t columns = getPacking().getColumns(), depth = getPacking().getDepth();
  return {index[0], floorDiv(index[1], columns), floorDiv(index[2], depth),
          mod(index[1], columns) * depth + mod(index[2], depth)};
}

} // namespace kiln::exec
