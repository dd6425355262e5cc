#include "passes/targets/common/ElementEmitter.h"

#include "dialects/kiln/Elements.h"
#include "dialects/kiln/Functions.h"

using namespace mlir;

namespace kiln {

Value ElementEmitter::at(Value tensor, Index index) {
  Shape shape = shapeOf(tensor);
  if (product(shape) == 0)
    return zero(dtypeOf(tensor));
  for (auto [position, extent] : llvm::zip_equal(index, shape))
    if (extent == 1)
      position = 0;
  if (Value element = given.lookup(tensor))
    return element;

  Operation *op = tensor.getDefiningOp();
  Value &element = known[{tensor.getAsOpaquePointer(), toString(index)}];
  if (!element)
    element = op ? cast<InlinableOpInterface>(op).computeElement(*this, index)
                 : arithmetic.load(dtypeOf(tensor), frame.memoryOf(tensor), linearize(index, shape),
                                   lanes);
  return element;
}

void ElementEmitter::storeResults(const Index &index, Value anchorElement) {
  if (anchorElement)
    give(frame.kernel.anchor->getResult(0), anchorElement);
  Index place = index;
  if (InsertOp insert = frame.kernel.insertion())
    for (auto [position, start, step] :
         llvm::zip_equal(place, insert.getStarts(), insert.getSteps()))
      position = start + position * step;
  for (auto [value, result, memory] :
       llvm::zip_equal(frame.kernel.computed(), frame.kernel.results, frame.results))
    arithmetic.store(dtypeOf(value), at(value, index), memory, result.offsetOf(place), lanes);
}

void ElementEmitter::applyUpdate(ScatterOp op, const Index &index) {
  DType dtype = dtypeOf(op);
  Value update = at(op.getUpdates(), index);
  Place place = placeOf(*this, op, index);
  emitter.when(place.isInRange, [&] {
    Size offset = linearize(place.index, shapeOf(op));
    if (std::optional<Combiner> combiner = op.getCombiner())
      update = arithmetic.apply(functionOf(*combiner), dtype,
                                {arithmetic.load(dtype, frame.results[0], offset), update});
    arithmetic.store(dtype, update, frame.results[0], offset);
  });
}

Value ElementEmitter::atIfInside(Value tensor, Index index, Shape conditions, Value otherwise) {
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
    Number met = arithmetic.number(emitter.holds(emitter.spread(condition, lanes)));
    all = all ? *all & met : met;
  }
  return all ? atWhere(*all, tensor, index, otherwise) : at(tensor, index);
}

Value ElementEmitter::atWhere(Value condition, Value tensor, const Index &index, Value otherwise) {
  ElementEmitter inner = *this;
  if (Emitter::widthOf(condition) == 1)
    return emitter.guard(condition, [&] { return inner.at(tensor, index); }, otherwise);
  // With no lane left, even a load that is the same for all may be out of bounds.
  inner.lanes.mask = emitter.masked(condition, lanes);
  return emitter.guard(
      emitter.any(inner.lanes.mask),
      [&] { return emitter.choose(condition, inner.at(tensor, index), otherwise); }, otherwise);
}

void ElementEmitter::fault(Operation *op, Value condition, ArrayRef<Value> values) {
  Value failing = emitter.masked(condition, lanes);
  emitter.when(emitter.any(failing), [&] {
    // On a GPU all threads share the fault, and only the first may describe it.
    Value exchange = LLVM::AtomicCmpXchgOp::create(
        emitter, frame.fault, emitter.integer(0),
        emitter.integer(frame.earlierFaults + frame.kernel.faultCode(op)),
        LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic);
    emitter.when(LLVM::ExtractValueOp::create(emitter, exchange, 1).getResult(), [&] {
      for (auto [slot, value] : llvm::enumerate(values)) {
        Value ofFailing =
            emitter.choose(failing, value, arithmetic.identity(Combiner::Max, DType::I64));
        emitter.store(arithmetic.fold(Combiner::Max, DType::I64, ofFailing), frame.fault, slot + 1);
      }
    });
  });
}

} // namespace kiln
