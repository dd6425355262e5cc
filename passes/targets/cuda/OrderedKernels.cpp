// Scans, sorts and scatters: kernels whose results depend on the order of their elements.

#include "dialects/kiln/Elements.h"
#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The number of bits in `size`, which is not negative.
Size bitLength(ThreadBlock &block, const Size &size) {
  Number value = block.number(block.emitter.evaluate(size));
  return block.emitter.define(value.like(64) - value.apply<math::CountLeadingZerosOp>(), 65);
}

/// A merge sort by one block. In each round, every element finds its place in the merged run by a
/// binary search of the other half.
class MergeSort {
public:
  explicit MergeSort(ThreadBlock &block)
      : block(block), emitter(block.emitter), op(block.kernel.anchorAs<ArgsortOp>()),
        dtype(dtypeOf(op.getInput())), length(shapeOf(op).back()),
        group(block, leading(shapeOf(op)), block.kernel.scheduleAs<RowsAttr>()),
        keys(allocate(byteWidth(dtype))) {}

  void emit() {
    Emitter::Values buffers{allocate(8), allocate(8)};
    group.share(length, [&](const Size &i) {
      Value key = ElementEmitter(block).at(op.getInput(), appended(group.index, i));
      block.arithmetic.store(dtype, key, keys, i);
      emitter.store(emitter.evaluate(i), buffers[0], i);
    });
    barrier(emitter);
    Value sorted =
        emitter.loop(bitLength(block, max(length - 1, 0)), buffers, [&](auto &&round, auto from) {
          group.share(length, [&](const Size &i) { move(i, round, from[0], from[1]); });
          barrier(emitter);
          return Emitter::Values{from[1], from[0]};
        })[0];
    group.share(length, [&](const Size &i) {
      ElementEmitter(block).storeResults(appended(group.index, i), positionAt(sorted, i));
    });
  }

private:
  /// This row's part of some scratch memory.
  Value allocate(int64_t elementBytes) {
    Shape shape = shapeOf(op);
    return emitter.advance(block.allocateScratch(product(shape) * elementBytes),
                           linearize(appended(group.index, Size()), shape) * elementBytes);
  }

  Value positionAt(Value buffer, const Size &i) {
    return emitter.load(emitter.getI64Type(), buffer, i);
  }

  Value keyOf(Value position) {
    return block.arithmetic.load(dtype, keys, emitter.define(position, length));
  }

  void move(const Size &i, const Size &round, Value from, Value to) {
    Number here = block.number(emitter.evaluate(i));
    Number run = here.like(1) << block.number(emitter.evaluate(round));
    Number otherStart = (here & -run) ^ run;
    Number isInFirstHalf = here < otherStart;
    Value position = positionAt(from, i);
    Value key = keyOf(position);
    // Counts those of the other half that go first. Of equal keys, the first half's do.
    Emitter::Values start{here.like(0), run};
    Value passed = emitter.loop(round + 1, start, [&](auto &&, ValueRange carried) {
      Number count = block.number(carried[0]);
      Number step = block.number(carried[1]);
      Number probe = otherStart + count + step - 1;
      Number exists = (count + step <= run) & (probe < block.number(emitter.evaluate(length)));
      Value other = keyOf(positionAt(from, emitter.define(exists.select(probe, here), length)));
      auto precedes = [&](Value a, Value b) {
        return block.number(block.arithmetic.sortsBefore(a, b, dtype, op.getDescending()));
      };
      Number goesFirst = isInFirstHalf.select(precedes(other, key), !precedes(key, other));
      return Emitter::Values{(exists & goesFirst).select(count + step, count), step >> 1};
    })[0];
    emitter.store(position, to, emitter.define((here & !run) + block.number(passed), length));
  }

  ThreadBlock &block;
  Emitter &emitter;
  ArgsortOp op;
  DType dtype;
  Size length;
  Group group;
  Value keys;
};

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
    Value base = ElementEmitter(block).at(ScatterOp(op).getBase(), index);
    ElementEmitter(block).storeResults(index,
                                       emitter.guard(block.number(winner) > -1, update, base));
  };
  return {withLatest(shape, clear), withLatest(updates, compete), withLatest(shape, collect)};
}

Candidates scanSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ScanOp>();
  Shape lines = shapeOf(op);
  Size length = std::exchange(lines[op.getDim()], 1);
  bool isContiguous = product(ArrayRef(lines).drop_front(op.getDim())) == 1;
  return rowSchedules(product(lines), 1, isContiguous && length.estimate() > 8 ? kWarpSize : 1,
                      {1, kWarpSize}, target);
}

void emitScan(ThreadBlock &block) {
  auto op = block.kernel.anchorAs<ScanOp>();
  Emitter &emitter = block.emitter;
  Arithmetic &arithmetic = block.arithmetic;
  DType dtype = dtypeOf(op);
  DType running = runningDTypeOf(dtype);
  Shape lines = shapeOf(op);
  Size length = std::exchange(lines[op.getDim()], 1);
  Group group(block, lines, block.kernel.scheduleAs<RowsAttr>());
  auto combine = [&](Value a, Value b) {
    return arithmetic.apply(functionOf(op.getCombiner()), running, {a, b});
  };

  Value start = arithmetic.identity(op.getCombiner(), running);
  emitter.loop(ceilDiv(length, group.size), start, [&](const Size &turn, ValueRange carried) {
    Size position = turn * group.size + group.member;
    Index index = group.index;
    index[op.getDim()] = block.clamped(position, length);
    ElementEmitter elements(block);
    Value total = arithmetic.convert(elements.at(op.getInput(), index), dtype, running);
    Value prefix = total;
    for (int64_t distance = 1; distance < group.size; distance *= 2) {
      Value other = shuffleXor(emitter, total, distance);
      prefix = emitter.choose(emitter.holds(mod(floorDiv(group.member, distance), 2)),
                              combine(other, prefix), prefix);
      total = combine(total, other);
    }
    emitter.when(both(group.isActive, less(position, length)), [&] {
      elements.storeResults(index, arithmetic.convert(combine(carried[0], prefix), running, dtype));
    });
    return Emitter::Values{combine(carried[0], total)};
  });
}

/// A group is more than a warp, and so a whole block.
Candidates sortSchedules(const Kernel &kernel, TargetAttr target) {
  Shape shape = kernel.shape();
  int64_t length = std::clamp(shape.back().estimate(), 2 * kWarpSize, kMostThreads);
  return rowSchedules(product(leading(shape)), 1, llvm::PowerOf2Ceil(length),
                      {2 * kWarpSize, kMostThreads}, target);
}

void emitSort(ThreadBlock &block) { MergeSort(block).emit(); }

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
  return {[copy, base = op.getBase()](ThreadBlock &block) { emitLoops(block, copy, base); },
          [op](ThreadBlock &block) { updateInOrder(block, op); }};
}

} // namespace

const KernelKind kScan{scanSchedules, oneStep<emitScan>};
const KernelKind kSort{sortSchedules, oneStep<emitSort>};
const KernelKind kScatter{scatterSchedules, scatterSteps};

} // namespace kiln::cuda
