// Kernels of inlinable ops alone. Each thread stores one vector, next to its neighbour's.

#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {

Candidates loopSchedules(SmallVector<Value> values, TargetAttr target) {
  Shape shape = shapeOf(values.front());
  Candidates candidates;
  auto add = [&](int64_t lanes, Price price) {
    int64_t threads = threadsFor(ceilDiv(product(shape), lanes), 1, target);
    candidates.push_back({LoopsAttr::get(target.getContext(), lanes, threads), std::move(price)});
  };
  add(1, priceOf(1));
  auto last = llvm::find_if(llvm::reverse(shape), [](const Size &size) { return size != 1; });
  if (last == shape.rend())
    return candidates;
  int64_t widest = widthDividing(0, dtypeOf(values.front()));
  int64_t withinRows = widthDividing(*last, dtypeOf(values.front()));
  add(withinRows, priceOf(1.0 / withinRows));
  // A vector that runs over the end of a row pays only if every operand is read straight through.
  if (withinRows < widest)
    add(widest, [=] {
      Size position = Size::index("#position", product(shape));
      return 1.0 / widest + countGathers(values, delinearize(position, shape), position, widest);
    });
  return candidates;
}

void emitLoops(ThreadBlock &block, LoopsAttr schedule, Value source) {
  Shape shape = block.kernel.shape();
  Size total = product(shape);
  Group thread(block, {ceilDiv(total, schedule.getLanes())}, 1, schedule.getThreads());
  block.emitter.when(thread.isActive, [&] {
    block.withRun(thread.index[0], total, schedule.getLanes(), [&](const Run &run) {
      Index index = delinearize(run.position, shape);
      ElementEmitter elements(block, run.lanes);
      elements.storeResults(index, source ? elements.at(source, index) : nullptr);
    });
  });
}

static Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  return loopSchedules(kernel.computed(), target);
}

static void emit(ThreadBlock &block) { emitLoops(block, block.kernel.scheduleAs<LoopsAttr>()); }

const KernelKind kLoops{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
