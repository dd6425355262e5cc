// A merge sort. In each round, every element finds its place by a binary search of the runs that
// its own is merged with. A block sorts a chunk of a row, and each later round is a launch.

#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The powers of two in a chunk, and in the number of runs that a launch merges.
constexpr int64_t kChunkBits = 10, kWayBits = 2;
constexpr int64_t kChunk = 1 << kChunkBits;
/// No GPU has the memory to sort a longer row.
constexpr int64_t kLongestRow = int64_t{1} << 34;

class MergeSort {
public:
  /// Each group of `size` takes `share` elements of a row.
  MergeSort(ThreadBlock &block, int64_t share, int64_t size, int64_t threads)
      : block(block), emitter(block.emitter), op(block.kernel.anchorAs<ArgsortOp>()),
        dtype(dtypeOf(op.getInput())), length(shapeOf(op).back()),
        group(block, appended(leading(shapeOf(op)), ceilDiv(length, share)), size, threads),
        row(leading(group.index)), keys(allocate(byteWidth(dtype))), positions(allocate(8)) {}

  void sortChunk() {
    Size first = group.index.back() * kChunk;
    auto forEachElement = [&](function_ref<void(const Size &)> body) {
      group.share(min(length - first, kChunk),
                  [&](const Size &i) { body(emitter.name(first + i, length)); });
    };
    forEachElement([&](const Size &i) {
      put({ElementEmitter(block).at(op.getInput(), appended(row, i)), emitter.evaluate(i), i}, 0);
    });
    barrier(emitter);
    Size rounds = bitLength(min(length, kChunk) - 1);
    emitter.loop(rounds, [&](const Size &round) {
      forEachElement([&](const Size &i) { put(merge(i, round, 1, round), round + 1); });
      barrier(emitter);
    });
    emitter.when(lessOrEqual(length, kChunk),
                 [&] { forEachElement([&](const Size &i) { finish(take(i, rounds)); }); });
  }

  /// Merges runs whose length is 2 to the power of `bits`.
  void mergeRuns(int64_t bits) {
    int64_t round = kChunkBits + (bits - kChunkBits) / kWayBits;
    emitter.when(group.isActive, [&] {
      Element element = merge(group.index.back(), bits, kWayBits, round);
      Size isLast = lessOrEqual(length, int64_t{1} << (bits + kWayBits));
      emitter.when(isLast, [&] { finish(element); });
      emitter.when(negate(isLast), [&] { put(element, round + 1); });
    });
    block.count *= less(int64_t{1} << bits, length);
  }

private:
  /// `position` is where it was in the input, and `place` where it is now.
  struct Element {
    Value key, position;
    Size place;
  };

  /// This row's part of some scratch memory, which holds it twice: for even and for odd rounds.
  Value allocate(int64_t elementBytes) {
    Shape shape = shapeOf(op);
    return emitter.advance(block.allocateScratch(2 * product(shape) * elementBytes),
                           2 * linearize(appended(row, Size()), shape) * elementBytes);
  }

  Size offsetOf(const Size &place, const Size &round) const {
    return mod(round, 2) * length + place;
  }

  Value keyAt(const Size &place, const Size &round) {
    return block.arithmetic.load(dtype, keys, offsetOf(place, round));
  }

  Element take(const Size &place, const Size &round) {
    return {keyAt(place, round),
            emitter.load(emitter.getI64Type(), positions, offsetOf(place, round)), place};
  }

  void put(const Element &element, const Size &round) {
    block.arithmetic.store(dtype, element.key, keys, offsetOf(element.place, round));
    emitter.store(element.position, positions, offsetOf(element.place, round));
  }

  void finish(const Element &element) {
    ElementEmitter(block).storeResults(appended(row, element.place), element.position);
  }

  Number number(const Size &size) { return block.number(emitter.evaluate(size)); }

  Size bitLength(const Size &size) {
    Number value = number(size);
    return emitter.define(value.like(64) - value.apply<math::CountLeadingZerosOp>(), 65);
  }

  /// The element at `place`, moved to where it is once its run has been merged with its neighbours.
  Element merge(const Size &place, const Size &runBits, int64_t wayBits, const Size &round) {
    Element element = take(place, round);
    Number here = number(place), run = here.like(1) << number(runBits);
    Number merged = here & -(run << static_cast<int>(wayBits)), own = here & -run;
    Number to = merged + here - own;
    for (int64_t way = 1; way < 1 << wayBits; ++way) {
      Number other = own ^ (run * number(way));
      to = to + countAhead(element, other, runBits, round, other < own);
    }
    element.place = emitter.define(to, length);
    return element;
  }

  /// The keys of the run at `start` that go before the element. Equal ones do if it `isEarlier`.
  Number countAhead(const Element &element, const Number &start, const Size &runBits,
                    const Size &round, const Number &isEarlier) {
    auto precedes = [&](Value a, Value b) {
      return block.arithmetic.sortsBefore(a, b, dtype, op.getDescending());
    };
    Number run = start.like(1) << number(runBits);
    Emitter::Values first{start.like(0), run};
    return block.number(emitter.loop(runBits + 1, first, [&](auto &&, ValueRange carried) {
      Number count = block.number(carried[0]), step = block.number(carried[1]);
      Number probe = start + count + step - 1;
      Number exists = (count + step <= run) & (probe < number(length));
      Value key = keyAt(emitter.define(exists.select(probe, number(element.place)), length), round);
      Number goesFirst = isEarlier.select(!precedes(element.key, key), precedes(key, element.key));
      return Emitter::Values{(exists & goesFirst).select(count + step, count), step >> 1};
    })[0]);
  }

  ThreadBlock &block;
  Emitter &emitter;
  ArgsortOp op;
  DType dtype;
  Size length;
  Group group;
  Index row;
  Value keys, positions;
};

/// A group is more than a warp, and so a whole block.
Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Shape shape = kernel.shape();
  int64_t length = std::clamp(shape.back().estimate(), 2 * kWarpSize, kMostThreads);
  return rowSchedules(product(leading(shape)), 1, static_cast<int64_t>(llvm::PowerOf2Ceil(length)),
                      {2 * kWarpSize, kMostThreads}, target);
}

Steps stepsOf(const Kernel &kernel) {
  int64_t threads = kernel.scheduleAs<RowsAttr>().getThreads();
  Steps steps{[=](ThreadBlock &block) { MergeSort(block, kChunk, threads, threads).sortChunk(); }};
  int64_t longest = std::min(kernel.shape().back().upperBound().value_or(INT64_MAX), kLongestRow);
  for (int64_t bits = kChunkBits; int64_t{1} << bits < longest; bits += kWayBits)
    steps.push_back([=](ThreadBlock &block) { MergeSort(block, 1, 1, threads).mergeRuns(bits); });
  return steps;
}

} // namespace

const KernelKind kSort{listSchedules, stepsOf};

} // namespace kiln::cuda
