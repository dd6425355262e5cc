#include "dialects/kiln/Constraints.h"
#include "dialects/kiln/Indexing.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace kiln {

using enum Function;
using enum DType;

template <typename Op>
static Constraints withOneShape(Op op) {
  Shape shape = shapeOf(op.getInput());
  return Constraints(op)
      .need(shapeOf(op.getScale()) == shape && shapeOf(op.getZero()) == shape,
            "operands of one shape")
      .need(dtypeOf(op.getScale()) == F32, "an f32 scale");
}

Type QuantizeOp::resultType(Adaptor op) { return op.getOperands().back().getType(); }

LogicalResult QuantizeOp::verify() {
  return withOneShape(*this).need(dtypeOf(getInput()) == F32 && isByte(dtypeOf(getZero())),
                                  "an f32 input, and a zero point of 8 bits");
}

Value QuantizeOp::computeElement(ElementBuilder &elements, const Index &index) {
  Value one = elements.constant(Builder(getContext()).getF32FloatAttr(1), F32);
  Value factor = elements.apply(Div, F32, {one, elements.at(getScale(), index)});
  return elements.saturate(elements.scale(elements.at(getInput(), index), factor),
                           elements.at(getZero(), index), dtypeOf(getType()));
}

Type DequantizeOp::resultType(Adaptor op) {
  Value input = op.getOperands().front();
  return tensorType(shapeOf(input), F32, input.getContext());
}

LogicalResult DequantizeOp::verify() {
  DType dtype = dtypeOf(getInput());
  return withOneShape(*this).need((isByte(dtype) || dtype == I32) && dtypeOf(getZero()) == dtype,
                                  "an input and a zero point that are both i8, u8 or i32");
}

Value DequantizeOp::computeElement(ElementBuilder &elements, const Index &index) {
  auto wide = [&](Value tensor) {
    return elements.convert(elements.at(tensor, index), dtypeOf(tensor), I32);
  };
  Value steps = elements.apply(Sub, I32, {wide(getInput()), wide(getZero())});
  return elements.scale(elements.convert(steps, I32, F32), elements.at(getScale(), index));
}

LogicalResult QuantizeRowsOp::verify() {
  Constraints constraints(*this);
  Shape shape = shapeOf(getInput());
  if (!constraints
           .need(dtypeOf(getInput()) == F32 && !shape.empty() && shape.back() != 0,
                 "f32 rows that are not empty")
           .need(llvm::isPowerOf2_64(getBlock()) && getBlock() <= kLargestBlock,
                 "a block that is a power of two up to 64"))
    return failure();
  Size length = ceilDiv(shape.back(), getBlock()) * getBlock();
  return constraints
      .need(shapeOf(getValues()) == appended(leading(shape), length) &&
                llvm::is_contained({U8, I16}, dtypeOf(getValues())),
            "u8 or i16 values in whole blocks")
      .need(shapeOf(getScales()) == appended(leading(shape), Size(1)) &&
                dtypeOf(getScales()) == F32,
            "an f32 scale for each row");
}

Type ExpandNibblesOp::resultType(Adaptor op) {
  Shape shape = shapeOf(op.getInput());
  if (shape.empty())
    return nullptr;
  shape.back() = floorDiv(shape.back(), kStoredBlock) * kBlock;
  return tensorType(shape, I8, op.getInput().getContext());
}

LogicalResult ExpandNibblesOp::verify() {
  Shape shape = shapeOf(getInput());
  return Constraints(*this).need(dtypeOf(getInput()) == I8 && !shape.empty() &&
                                     mod(shape.back(), kStoredBlock) == 0,
                                 "i8 rows of whole blocks of 36");
}

bool ExpandNibblesOp::rereads(OpOperand &) { return true; }

Value ExpandNibblesOp::computeElement(ElementBuilder &elements, const Index &index) {
  Size block = floorDiv(index.back(), kBlock), group = mod(floorDiv(index.back(), kGroup), 2);
  auto byte = [&](const Size &place) {
    return elements.at(getInput(), appended(leading(index), block * kStoredBlock + place));
  };
  auto number = [&](const Size &size) {
    return elements.convert(elements.evaluate(size), I64, I8);
  };
  Value pair = byte(kHeader + mod(index.back(), kGroup));
  Value nibble =
      elements.apply(And, I8, {elements.apply(Shr, I8, {pair, number(4 * group)}), number(15)});
  return elements.apply(Add, I8,
                        {elements.apply(Mul, I8, {nibble, byte(2 * group)}), byte(2 * group + 1)});
}

} // namespace kiln
