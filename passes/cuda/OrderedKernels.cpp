// Scans, sorts and scatters: kernels whose results depend on the order of their elements.

#include "dialects/kiln/Functions.h"
#include "passes/codegen/Accumulators.h"
#include "passes/cuda/Schedules.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The number of bits in `size`, which is not negative.
Size bitLength(Block &block, const Size &size) {
  Number value = block.number(block.emitter.evaluate(size));
  return block.emitter.define(value.like(64) - value.apply<math::CountLeadingZerosOp>(), 65);
}

/// A merge sort by one block. In each round, every element finds its place in the merged run by a
/// binary search of the other half.
class MergeSort {
public:
  MergeSort(Block &block, ArgsortOp op)
      : block(block), emitter(block.emitter), op(op), dtype(dtypeOf(op.getInput())),
        length(shapeOf(op).back()), group(block, leading(shapeOf(op)),
                                          std::clamp<int64_t>(llvm::PowerOf2Ceil(length.estimate()),
                                                              2 * kWarpSize, kMostThreads)),
        keys(allocate(byteWidth(dtype))) {}

  void emit() {
    Emitter::Values buffers{allocate(8), allocate(8)};
    group.share(length, [&](const Size &i) {
      Value key = Evaluator(block).at(op.getInput(), appended(group.index, i));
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
      Evaluator(block).storeResult(appended(group.index, i), positionAt(sorted, i));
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

  Block &block;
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
void withPlace(Block &block, ScatterOp op, const Index &index,
               function_ref<void(const Size &)> body) {
  auto place =
      Evaluator(block).place(op, op.getIndices(), op.getDims(), op.getWrap(), shapeOf(op), index);
  block.emitter.when(place.second, [&] { body(linearize(place.first, shapeOf(op))); });
}

void forEachElement(Block &block, const Shape &shape, function_ref<void(const Index &)> body) {
  Group thread(block, shape, 1);
  block.emitter.when(thread.isActive, [&] { body(thread.index); });
}

/// A thread applies, in order, all the updates that could meet.
void updateInOrder(Block &block, ScatterOp op) {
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
      Evaluator(block).applyUpdate(op, index);
    });
  });
}

/// Without a combiner only the last update of an element counts, which an atomic maximum finds.
Steps scatterLatest(ScatterOp op) {
  Shape shape = shapeOf(op);
  Shape updates = shapeOf(Value(op.getUpdates()));
  auto withLatest = [=](Shape domain, std::function<void(Block &, Value, const Index &)> body) {
    return [=](Block &block) {
      Value latest = block.allocateScratch(product(shape) * 8);
      forEachElement(block, domain, [&](const Index &index) { body(block, latest, index); });
    };
  };
  auto clear = [=](Block &block, Value latest, const Index &index) {
    block.emitter.store(block.emitter.integer(-1), latest, linearize(index, shape));
  };
  auto compete = [=](Block &block, Value latest, const Index &index) {
    Emitter &emitter = block.emitter;
    // An update that loses must still report bad data.
    Evaluator(block).at(ScatterOp(op).getUpdates(), index);
    withPlace(block, op, index, [&](const Size &offset) {
      LLVM::AtomicRMWOp::create(
          emitter, LLVM::AtomicBinOp::max, emitter.advance(latest, offset * 8),
          emitter.evaluate(linearize(index, updates)), LLVM::AtomicOrdering::monotonic);
    });
  };
  auto collect = [=](Block &block, Value latest, const Index &index) {
    Emitter &emitter = block.emitter;
    Value winner = emitter.load(emitter.getI64Type(), latest, linearize(index, shape));
    auto update = [&] {
      Index from = delinearize(emitter.define(winner, product(updates)), updates);
      return Evaluator(block).at(ScatterOp(op).getUpdates(), from);
    };
    Value base = Evaluator(block).at(ScatterOp(op).getBase(), index);
    Evaluator(block).storeResult(index, emitter.guard(block.number(winner) > -1, update, base));
  };
  return {withLatest(shape, clear), withLatest(updates, compete), withLatest(shape, collect)};
}

} // namespace

void emitScan(Block &block, ScanOp op) {
  Emitter &emitter = block.emitter;
  Arithmetic &arithmetic = block.arithmetic;
  DType dtype = dtypeOf(op);
  DType running = runningDTypeOf(dtype);
  Shape lines = shapeOf(op);
  Size length = std::exchange(lines[op.getDim()], 1);
  bool isContiguous = product(ArrayRef(lines).drop_front(op.getDim())) == 1;
  Group group(block, lines, isContiguous && length.estimate() > 8 ? kWarpSize : 1);
  auto combine = [&](Value a, Value b) {
    return arithmetic.apply(functionOf(op.getCombiner()), running, {a, b});
  };

  Value start = arithmetic.identity(op.getCombiner(), running);
  emitter.loop(ceilDiv(length, group.size), start, [&](const Size &turn, ValueRange carried) {
    Size position = turn * group.size + group.member;
    Index index = group.index;
    index[op.getDim()] = block.clamped(position, length);
    Evaluator evaluator(block);
    Value total = arithmetic.convert(evaluator.at(op.getInput(), index), dtype, running);
    Value prefix = total;
    for (int64_t distance = 1; distance < group.size; distance *= 2) {
      Value other = shuffleXor(emitter, total, distance);
      prefix = emitter.choose(emitter.holds(mod(floorDiv(group.member, distance), 2)),
                              combine(other, prefix), prefix);
      total = combine(total, other);
    }
    emitter.when(both(group.isActive, less(position, length)), [&] {
      evaluator.storeResult(index, arithmetic.convert(combine(carried[0], prefix), running, dtype));
    });
    return Emitter::Values{combine(carried[0], total)};
  });
}

void emitArgsort(Block &block, ArgsortOp op) { MergeSort(block, op).emit(); }

Steps scheduleScatter(ScatterOp op) {
  if (!op.getCombiner() && product(collidingShape(op)).estimate() > kLongestSequence)
    return scatterLatest(op);
  return {[base = op.getBase()](Block &block) { emitLoops(block, base); },
          [op](Block &block) { updateInOrder(block, op); }};
}

} // namespace kiln::cuda
