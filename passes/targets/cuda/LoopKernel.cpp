// Kernels of inlinable ops alone. Each thread stores one vector, next to its neighbour's. Where the
// operands run along another dimension, a warp takes a patch that fills whole sectors both ways.

#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {

/// The last that is not 1, or -1.
static int64_t lastDimOf(const Shape &shape) {
  auto last = llvm::find_if(llvm::reverse(shape), [](const Size &size) { return size != 1; });
  return shape.rend() - last - 1;
}

Candidates loopSchedules(SmallVector<Value> values, TargetAttr target) {
  Shape shape = shapeOf(values.front());
  Candidates candidates;
  auto add = [&](int64_t lanes, Price price) {
    int64_t threads = threadsFor(ceilDiv(product(shape), lanes), 1, target);
    candidates.push_back({LoopsAttr::get(target.getContext(), lanes, threads), std::move(price)});
  };
  add(1, priceOf(1));
  int64_t last = lastDimOf(shape);
  if (last < 0)
    return candidates;
  int64_t widest = widthDividing(0, dtypeOf(values.front()));
  int64_t withinRows = widthDividing(shape[last], dtypeOf(values.front()));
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

static void emitPatches(ThreadBlock &block, TransposeAttr schedule) {
  constexpr int64_t kWarpsDown = 4, kWarpsAcross = 2;
  Shape shape = block.kernel.shape();
  int64_t down = schedule.getDim(), across = lastDimOf(shape), lanes = schedule.getLanes();
  // The lanes of a warp that go down read a sector of 32 bytes.
  int64_t lanesDown = lanes > 4 ? 16 : 8, lanesAcross = kWarpSize / lanesDown;
  Size rows = shape[down], vectors = floorDiv(shape[across], lanes);
  Shape grid = shape;
  grid[down] = ceilDiv(rows, kWarpsDown * lanesDown);
  grid[across] = ceilDiv(vectors, kWarpsAcross * lanesAcross);
  Index index = block.spreadOver(grid, kWarpsDown * kWarpsAcross * kWarpSize);
  Index thread = delinearize(block.thread, {kWarpsDown, kWarpsAcross, lanesDown, lanesAcross});
  Size row = (index[down] * kWarpsDown + thread[0]) * lanesDown + thread[2];
  Size vector = (index[across] * kWarpsAcross + thread[1]) * lanesAcross + thread[3];
  block.emitter.when(both(less(row, rows), less(vector, vectors)), [&] {
    Run run = block.runAt(block.emitter.name(vector, vectors), shape[across], lanes);
    index[down] = block.emitter.name(row, rows);
    index[across] = run.position;
    ElementEmitter(block, run.lanes).storeResults(index);
  });
}

static Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  constexpr int64_t kShortestSide = 16;
  SmallVector<Value> values = kernel.computed();
  Candidates candidates = loopSchedules(values, target);
  Shape shape = kernel.shape();
  int64_t last = lastDimOf(shape);
  if (last < 0 || shape[last].estimate() < kShortestSide)
    return candidates;
  auto gathersAlong = [=](int64_t dim) {
    Index index = symbolicIndex("#", shape);
    return countGathers(values, index, index[dim], 2);
  };
  for (int64_t dim : llvm::seq(last))
    if (shape[dim].estimate() >= kShortestSide)
      candidates.push_back({TransposeAttr::get(target.getContext(), dim,
                                               widthDividing(shape[last], dtypeOf(values.front()))),
                            [=] { return gathersAlong(dim) < gathersAlong(last) ? 0.0 : 2.0; }});
  return candidates;
}

static void emit(ThreadBlock &block) {
  auto schedule = block.kernel.scheduleAs<Attribute>();
  if (auto patches = dyn_cast<TransposeAttr>(schedule))
    return emitPatches(block, patches);
  emitLoops(block, cast<LoopsAttr>(schedule));
}

const KernelKind kLoops{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
