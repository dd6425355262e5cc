// How each inlinable op computes one element. This is what fusion comes to: a view changes the
// index, and every other op becomes arithmetic on loaded values.

#include "dialects/kiln/Elements.h"

#include "dialects/kiln/Indexing.h"

using namespace mlir;

namespace kiln {

using enum Function;

Value ConstantOp::computeElement(ElementBuilder &elements, const Index &) {
  return elements.constant(getValue(), dtypeOf(getType()));
}

Value SizeOp::computeElement(ElementBuilder &elements, const Index &) {
  return elements.evaluate(getValue());
}

Value IotaOp::computeElement(ElementBuilder &elements, const Index &index) {
  return elements.evaluate(index[getDim()]);
}

Value MapOp::computeElement(ElementBuilder &elements, const Index &index) {
  DType dtype = dtypeOf(getInputs().back());
  auto operands =
      llvm::map_to_vector(getInputs(), [&](Value input) { return elements.at(input, index); });
  if (!faultMessage().empty())
    elements.fault(*this, elements.apply(Eq, dtype, {operands.back(), elements.zero(dtype)}), {});
  return elements.apply(getFunction(), dtype, operands);
}

Value CastOp::computeElement(ElementBuilder &elements, const Index &index) {
  DType from = dtypeOf(getInput()), to = dtypeOf(getType());
  Value input = elements.at(getInput(), index);
  Value result = elements.convert(input, from, to);
  if (getChecked())
    elements.fault(*this, elements.overflows(input, result, from, to), {});
  return result;
}

Index ReshapeOp::sourceIndex(const Index &index) {
  return reshapeIndex(index, shapeOf(getType()), shapeOf(getInput()));
}

Index PermuteOp::sourceIndex(const Index &index) {
  Index source(index.size());
  for (auto [position, dim] : llvm::zip_equal(index, getOrder()))
    source[dim] = position;
  return source;
}

Index BroadcastOp::sourceIndex(const Index &index) {
  Index source = index;
  for (auto [position, from, to] : llvm::zip_equal(source, shapeOf(getInput()), shapeOf(getType())))
    if (from != to)
      position *= negate(equal(from, 1));
  return source;
}

Index SliceOp::sourceIndex(const Index &index) {
  Index source = index;
  source[getDim()] = getStart() + getStep() * index[getDim()];
  return source;
}

Index WindowOp::sourceIndex(const Index &index) {
  Index source = leading(index);
  source[getDim()] = index[getDim()] * getStride() + index.back() * getDilation();
  return source;
}

Value ConcatOp::computeElement(ElementBuilder &elements, const Index &index) {
  Value result = elements.zero(dtypeOf(getType()));
  Index inPiece = index;
  for (Value piece : getInputs()) {
    result = elements.atIfInside(piece, inPiece, {}, result);
    inPiece[getDim()] += -shapeOf(piece)[getDim()];
  }
  return result;
}

Value InsertOp::computeElement(ElementBuilder &elements, const Index &index) {
  Index inUpdate;
  Shape onStep;
  for (auto [position, start, step] : llvm::zip_equal(index, getStarts(), getSteps())) {
    inUpdate.push_back(floorDiv(position - start, step));
    onStep.push_back(equal(mod(position - start, step), 0));
  }
  return elements.atIfInside(getUpdate(), inUpdate, onStep, elements.at(getBase(), index));
}

template <typename Op>
static Place placeIn(Value tensor, ElementBuilder &elements, Op op, const Index &index) {
  auto integers = [&](Function function, ArrayRef<Value> operands) {
    return elements.apply(function, DType::I64, operands);
  };
  auto both = [&](Value a, Value b) { return elements.apply(And, DType::Bool, {a, b}); };
  Value zero = elements.zero(DType::I64);
  Place place{{}, integers(Eq, {zero, zero})};
  auto next = op.getIndices().begin();
  for (auto [dim, extent] : llvm::zip_equal(op.getDims(), shapeOf(tensor))) {
    if (dim >= 0) {
      place.index.push_back(index[dim]);
      continue;
    }
    Value given = elements.at(*next++, index);
    Value limit = elements.evaluate(extent);
    Value wrapped = given;
    if (op.getWrap())
      wrapped =
          integers(Select, {integers(Lt, {given, zero}), integers(Add, {given, limit}), given});
    Value inRange = both(integers(Le, {zero, wrapped}), integers(Lt, {wrapped, limit}));
    elements.fault(op, elements.apply(Not, DType::Bool, inRange), {given, limit});
    place.isInRange = both(place.isInRange, inRange);
    place.index.push_back(elements.name(wrapped, extent));
  }
  return place;
}

Place placeOf(ElementBuilder &elements, GatherOp op, const Index &ofResult) {
  return placeIn(op.getSource(), elements, op, ofResult);
}

Place placeOf(ElementBuilder &elements, ScatterOp op, const Index &ofUpdate) {
  return placeIn(op.getBase(), elements, op, ofUpdate);
}

Value GatherOp::computeElement(ElementBuilder &elements, const Index &index) {
  Place place = placeOf(elements, *this, index);
  return elements.atWhere(place.isInRange, getSource(), place.index,
                          elements.zero(dtypeOf(getType())));
}

} // namespace kiln
