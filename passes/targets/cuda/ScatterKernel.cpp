// Scatters, whose results depend on the order of their updates.

#include "dialects/kiln/Elements.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// More updates in a row than this are too slow for one thread.
constexpr int64_t kLongestSequence = 64;

/// Updates can only meet if they differ in these dimensions alone. The others are 1.
Shape collidingShape(ScatterOp op) {
  Shape shape = shapeOf(op.getUpdates());
  for (int64_t dim : op.getDims())
    if (dim >= 0)
      shape[dim] = 1;
  return shape;
}

/// Runs `body` with the offset in the result of update `index`, if that is in range.
void withPlace(ThreadBlock &block, ScatterOp op, const Index &index,
               function_ref<void(const Size &)> body) {
  ElementEmitter elements(block);
  Place place = placeOf(elements, op, index);
  block.emitter.when(place.isInRange, [&] { body(linearize(place.index, shapeOf(op))); });
}

void forEachElement(ThreadBlock &block, const Shape &shape,
                    function_ref<void(const Index &)> body) {
  Group thread(block, shape, 1, block.kernel.scheduleAs<ScatterAttr>().getThreads());
  block.emitter.when(thread.isActive, [&] { body(thread.index); });
}

/// A thread applies, in order, all the updates that could meet.
void updateInOrder(ThreadBlock &block, ScatterOp op) {
  Shape colliding = collidingShape(op);
  Shape apart(colliding.size(), 1);
  for (int64_t dim : op.getDims())
    if (dim >= 0)
      apart[dim] = shapeOf(op.getUpdates())[dim];
  forEachElement(block, apart, [&](const Index &line) {
    block.emitter.loop(product(colliding), [&](const Size &i) {
      Index index = delinearize(i, colliding);
      for (auto [position, ofLine] : llvm::zip_equal(index, line))
        position += ofLine;
      ElementEmitter(block).applyUpdate(op, index);
    });
  });
}

/// Without a combiner only the last update of an element counts, which an atomic maximum finds.
Steps scatterLatest(ScatterOp op) {
  Shape shape = shapeOf(op);
  Shape updates = shapeOf(Value(op.getUpdates()));
  auto withLatest = [=](Shape domain,
                        std::function<void(ThreadBlock &, Value, const Index &)> body) {
    return [=](ThreadBlock &block) {
      Value latest = block.allocateScratch(product(shape) * 8);
      forEachElement(block, domain, [&](const Index &index) { body(block, latest, index); });
    };
  };
  auto clear = [=](ThreadBlock &block, Value latest, const Index &index) {
    block.emitter.store(block.emitter.integer(-1), latest, linearize(index, shape));
  };
  auto compete = [=](ThreadBlock &block, Value latest, const Index &index) {
    Emitter &emitter = block.emitter;
    // An update that loses must still report bad data.
    ElementEmitter(block).at(ScatterOp(op).getUpdates(), index);
    withPlace(block, op, index, [&](const Size &offset) {
      LLVM::AtomicRMWOp::create(
          emitter, LLVM::AtomicBinOp::max, emitter.advance(latest, offset * 8),
          emitter.evaluate(linearize(index, updates)), LLVM::AtomicOrdering::monotonic);
    });
  };
  auto collect = [=](ThreadBlock &block, Value latest, const Index &index) {
    Emitter &emitter = block.emitter;
    Value winner = emitter.load(emitter.getI64Type(), latest, linearize(index, shape));
    auto update = [&] {
      Index from = delinearize(emitter.define(winner, product(updates)), updates);
      return ElementEmitter(block).at(ScatterOp(op).getUpdates(), from);
    };
    if (block.kernel.isTied())
      return emitter.when(block.number(winner) > -1,
                          [&] { ElementEmitter(block).storeResults(index, update()); });
    Value base = ElementEmitter(block).at(ScatterOp(op).getBase(), index);
    ElementEmitter(block).storeResults(index,
                                       emitter.guard(block.number(winner) > -1, update, base));
  };
  return {withLatest(shape, clear), withLatest(updates, compete), withLatest(shape, collect)};
}

Candidates scatterSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ScatterOp>();
  Candidates candidates;
  for (auto [loops, price] : loopSchedules({op.getBase()}, target)) {
    auto copy = cast<LoopsAttr>(loops);
    candidates.push_back(
        {ScatterAttr::get(target.getContext(), false, copy.getLanes(), copy.getThreads()), price});
  }
  if (!op.getCombiner())
    candidates.push_back(
        {ScatterAttr::get(target.getContext(), true, 1,
                          threadsFor(product(shapeOf(op)), 1, target)),
         priceOf(product(collidingShape(op)).estimate() > kLongestSequence ? 0 : INFINITY)});
  return candidates;
}

Steps scatterSteps(const Kernel &kernel) {
  auto op = kernel.anchorAs<ScatterOp>();
  auto schedule = kernel.scheduleAs<ScatterAttr>();
  if (schedule.getLatest())
    return scatterLatest(op);
  auto copy = LoopsAttr::get(op.getContext(), schedule.getLanes(), schedule.getThreads());
  Steps steps;
  if (!kernel.isTied())
    steps.push_back(
        [copy, base = op.getBase()](ThreadBlock &block) { emitLoops(block, copy, base); });
  steps.push_back([op](ThreadBlock &block) { updateInOrder(block, op); });
  return steps;
}

} // namespace

const KernelKind kScatter{scatterSchedules, scatterSteps};

} // namespace kiln::cuda
