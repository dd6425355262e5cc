#include "passes/codegen/Evaluator.h"

#include "dialects/kiln/Functions.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln {

Value Evaluator::at(Value tensor, Index index) {
  Shape shape = shapeOf(tensor);
  if (product(shape) == 0)
    return zeroOf(tensor);
  for (auto [position, extent] : llvm::zip_equal(index, shape))
    if (extent == 1)
      position = 0;
  Operation *op = tensor.getDefiningOp();
  if (op && op == frame.kernel.anchor)
    return anchorElement;

  Value &element = known[{tensor.getAsOpaquePointer(), toString(index)}];
  if (!element && op)
    element = compute(op, index);
  if (!element)
    element = frame.arithmetic.load(
        dtypeOf(tensor), frame.arguments[mlir::cast<BlockArgument>(tensor).getArgNumber()],
        linearize(index, shape), lanes);
  return element;
}

void Evaluator::storeResult(const Index &index, Value element) {
  anchorElement = element;
  Value value = frame.kernel.value;
  frame.arithmetic.store(dtypeOf(value), at(value, index), frame.result,
                         frame.kernel.offsetOf(index), lanes);
}

void Evaluator::applyUpdate(InsertOp op, const Index &index) {
  Index place;
  for (auto [position, start, step] : llvm::zip_equal(index, op.getStarts(), op.getSteps()))
    place.push_back(start + position * step);
  frame.arithmetic.store(dtypeOf(op), at(op.getUpdate(), index), frame.result,
                         frame.kernel.offsetOf(place), lanes);
}

void Evaluator::applyUpdate(ScatterOp op, const Index &index) {
  DType dtype = dtypeOf(op);
  Value update = at(op.getUpdates(), index);
  auto [position, inRange] =
      place(op, op.getIndices(), op.getDims(), op.getWrap(), shapeOf(op), index);
  emitter.when(inRange, [&] {
    Size offset = linearize(position, shapeOf(op));
    if (std::optional<Combiner> combiner = op.getCombiner())
      update = frame.arithmetic.apply(functionOf(*combiner), dtype,
                                      {frame.arithmetic.load(dtype, frame.result, offset), update});
    frame.arithmetic.store(dtype, update, frame.result, offset);
  });
}

Value Evaluator::compute(Operation *op, const Index &index) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](ConstantOp op) { return frame.arithmetic.constant(op.getValue(), dtypeOf(op)); })
      .Case([&](SizeOp op) { return emitter.evaluate(op.getValue()); })
      .Case([&](IotaOp op) { return emitter.evaluate(index[op.getDim()], lanes); })
      .Case([&](MapOp op) { return map(op, index); })
      .Case([&](CastOp op) { return cast(op, index); })
      .Case([&](ConcatOp op) { return concat(op, index); })
      .Case([&](InsertOp op) { return insert(op, index); })
      .Case([&](GatherOp op) { return gather(op, index); })
      .Default([&](Operation *view) { return at(view->getOperand(0), viewedIndex(view, index)); });
}

Value Evaluator::map(MapOp op, const Index &index) {
  auto operands =
      llvm::map_to_vector(op.getInputs(), [&](Value input) { return at(input, index); });
  if (!faultMessage(op).empty())
    fault(op, frame.arithmetic.number(operands.back()).equals(0));
  return frame.arithmetic.apply(op.getFunction(), dtypeOf(op.getInputs().back()), operands);
}

Value Evaluator::cast(CastOp op, const Index &index) {
  DType from = dtypeOf(op.getInput());
  Value input = at(op.getInput(), index);
  Value result = frame.arithmetic.convert(input, from, dtypeOf(op));
  if (op.getChecked())
    fault(op, frame.arithmetic.overflows(input, result, from, dtypeOf(op)));
  return result;
}

Value Evaluator::concat(ConcatOp op, const Index &index) {
  Value result = zeroOf(op);
  Index inPiece = index;
  for (Value piece : op.getInputs()) {
    result = atIfInside(piece, inPiece, {}, result);
    inPiece[op.getDim()] += -shapeOf(piece)[op.getDim()];
  }
  return result;
}

Value Evaluator::insert(InsertOp op, const Index &index) {
  Index inUpdate;
  Shape onStep;
  for (auto [position, start, step] : llvm::zip_equal(index, op.getStarts(), op.getSteps())) {
    inUpdate.push_back(floorDiv(position - start, step));
    onStep.push_back(equal(mod(position - start, step), 0));
  }
  return atIfInside(op.getUpdate(), inUpdate, onStep, at(op.getBase(), index));
}

Value Evaluator::atIfInside(Value tensor, Index index, Shape conditions, Value otherwise) {
  Shape shape = shapeOf(tensor);
  for (auto [position, extent] : llvm::zip_equal(index, shape)) {
    Size inside = both(lessOrEqual(0, position), less(position, extent));
    conditions.push_back(inside);
    // A symbol of the right range lets the views beneath simplify.
    if (inside != 1 && !emitter.varies(emitter.spread(position, lanes)))
      position = emitter.define(emitter.evaluate(position, lanes), extent);
  }
  std::optional<Number> all;
  for (const Size &condition : conditions) {
    if (condition == 0)
      return otherwise;
    if (condition == 1)
      continue;
    Number met = frame.arithmetic.number(emitter.holds(emitter.spread(condition, lanes)));
    all = all ? *all & met : met;
  }
  return all ? atWhere(*all, tensor, index, otherwise) : at(tensor, index);
}

Value Evaluator::atWhere(Value condition, Value tensor, const Index &index, Value otherwise) {
  Evaluator inner = *this;
  if (Emitter::widthOf(condition) == 1)
    return emitter.guard(condition, [&] { return inner.at(tensor, index); }, otherwise);
  // With no lane left, even a load that is the same for all may be out of bounds.
  inner.lanes.mask = emitter.masked(condition, lanes);
  return emitter.guard(
      emitter.any(inner.lanes.mask),
      [&] { return emitter.choose(condition, inner.at(tensor, index), otherwise); }, otherwise);
}

Value Evaluator::gather(GatherOp op, const Index &index) {
  auto [position, inRange] =
      place(op, op.getIndices(), op.getDims(), op.getWrap(), shapeOf(op.getSource()), index);
  return atWhere(inRange, op.getSource(), position, zeroOf(op));
}

std::pair<Index, Value> Evaluator::place(Operation *op, ValueRange indices, ArrayRef<int64_t> dims,
                                         bool wrap, const Shape &shape, const Index &index) {
  Index position;
  Number allInRange = frame.arithmetic.number(emitter.integer(1, emitter.getI1Type()));
  for (auto [dim, extent] : llvm::zip_equal(dims, shape)) {
    if (dim >= 0) {
      position.push_back(index[dim]);
      continue;
    }
    Value source = indices.front();
    indices = indices.drop_front();
    Number given = frame.arithmetic.number(at(source, index));
    Number limit = frame.arithmetic.number(emitter.evaluate(extent));
    Number wrapped = wrap ? (given < 0).select(given + limit, given) : given;
    Number inRange = (wrapped > -1) & (wrapped < limit);
    fault(op, !inRange, {Value(given), Value(limit)});
    allInRange = allInRange & inRange;
    position.push_back(emitter.define(wrapped, extent));
  }
  return {position, allInRange};
}

Value Evaluator::zeroOf(Value tensor) {
  return emitter.zero(frame.arithmetic.registerType(dtypeOf(tensor)));
}

void Evaluator::fault(Operation *op, Value condition, ValueRange values) {
  Value failing = emitter.masked(condition, lanes);
  emitter.when(emitter.any(failing), [&] {
    // On a GPU all threads share the fault, and only the first may describe it.
    Value exchange = LLVM::AtomicCmpXchgOp::create(
        emitter, frame.fault, emitter.integer(0), emitter.integer(frame.kernel.faultCode(op)),
        LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic);
    emitter.when(LLVM::ExtractValueOp::create(emitter, exchange, 1).getResult(), [&] {
      for (auto [slot, value] : llvm::enumerate(values)) {
        Value ofFailing =
            emitter.choose(failing, value, frame.arithmetic.identity(Combiner::Max, DType::I64));
        emitter.store(frame.arithmetic.fold(Combiner::Max, DType::I64, ofFailing), frame.fault,
                      slot + 1);
      }
    });
  });
}

} // namespace kiln
