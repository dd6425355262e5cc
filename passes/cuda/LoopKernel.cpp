// Kernels of inlinable ops alone. Each thread stores one vector, next to its neighbour's.

#include "passes/cuda/Schedules.h"
#include "passes/kernels/Passes.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// A vector may run over the end of a row only if every operand is read straight through.
int64_t chooseWidth(Value value) {
  Shape shape = shapeOf(value);
  auto last = llvm::find_if(llvm::reverse(shape), [](const Size &size) { return size != 1; });
  if (last == shape.rend())
    return 1;
  int64_t widest = widthDividing(0, dtypeOf(value));
  Size position = Size::index("#position", product(shape));
  bool isFlat = countGathers(value, delinearize(position, shape), position, widest) == 0;
  return isFlat ? widest : widthDividing(*last, dtypeOf(value));
}

void forEachVector(Block &block, Value value,
                   function_ref<void(const Index &, const Lanes &)> body) {
  Shape shape = shapeOf(value);
  Size total = product(shape);
  int64_t width = chooseWidth(value);
  Group thread(block, {ceilDiv(total, width)}, 1);
  block.emitter.when(thread.isActive, [&] {
    block.withRun(thread.index[0], total, width,
                  [&](const Run &run) { body(delinearize(run.position, shape), run.lanes); });
  });
}

} // namespace

void emitLoops(Block &block, Value source) {
  Value value = block.kernel.value;
  if (block.kernel.function->hasAttr(plan::kInPlace)) {
    auto insert = value.getDefiningOp<InsertOp>();
    return forEachVector(block, insert.getUpdate(), [&](auto &&index, auto &&lanes) {
      Evaluator(block, lanes).applyUpdate(insert, index);
    });
  }
  forEachVector(block, source ? source : value, [&](auto &&index, auto &&lanes) {
    Evaluator evaluator(block, lanes);
    evaluator.storeResult(index, source ? evaluator.at(source, index) : nullptr);
  });
}

} // namespace kiln::cuda
