// Scans and sorts, which linalg lacks, as rounds of ops whose elements are independent.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/linalg/TensorBuilder.h"

using namespace mlir;

namespace kiln::linalg {
namespace {

/// Carries `tensor` through a round for each `width` of 1, 2, 4 and so on below `length`. `round`
/// also gets the width's logarithm.
Value doubling(Emitter &emitter, const Size &length, Value tensor,
               function_ref<Value(const Size &width, const Size &level, Value)> round) {
  Emitter::Values initial{emitter.integer(0), tensor};
  auto nothing = [](OpBuilder &, Location, ValueRange) {};
  auto loop =
      scf::WhileOp::create(emitter, ValueRange(initial).getTypes(), initial, nothing, nothing);
  OpBuilder::InsertionGuard guard(emitter);
  auto widthAt = [&](Value level) {
    return emitter.define(Number(emitter, emitter.integer(1)) << Number(emitter, level), INT64_MAX);
  };
  emitter.setInsertionPointToStart(loop.getBeforeBody());
  scf::ConditionOp::create(emitter,
                           emitter.holds(less(widthAt(loop.getBeforeArguments()[0]), length)),
                           loop.getBeforeArguments());
  emitter.setInsertionPointToStart(loop.getAfterBody());
  Value level = loop.getAfterArguments()[0];
  Value next = round(widthAt(level), emitter.define(level, 64), loop.getAfterArguments()[1]);
  scf::YieldOp::create(emitter, ValueRange{Number(emitter, level) + 1, next});
  return loop.getResult(1);
}

class Scan : TensorBuilder {
public:
  Scan(Lowering &lowering, ScanOp op)
      : TensorBuilder(lowering), op(op), shape(shapeOf(op)), dim(op.getDim()),
        running(runningDTypeOf(dtypeOf(op))) {}

  Value lower() {
    Value terms = convert(lowered(op.getInput()), shape, dtypeOf(op), running);
    return convert(mayRegroup() ? inRounds(terms) : inOrder(terms), shape, running, dtypeOf(op));
  }

private:
  /// A part of a product can overflow where no prefix does, and so can one of a sum in `f64`.
  bool mayRegroup() {
    if (op.getCombiner() == Combiner::Product)
      return !isFloat(running);
    return op.getCombiner() != Combiner::Sum || dtypeOf(op) != DType::F64;
  }

  Value combine(Value earlier, Value later) {
    return lowering.apply(functionOf(op.getCombiner()), running, {earlier, later});
  }

  /// After a round, each element covers twice `width` terms.
  Value inRounds(Value terms) {
    return doubling(emitter, shape[dim], terms, [&](const Size &width, const Size &, Value sums) {
      return generate(shape, running, [&](const Index &index) {
        Index earlier = index;
        earlier[dim] = max(index[dim] - width, 0);
        Value own = extract(sums, index);
        return emitter.choose(emitter.holds(less(index[dim], width)), own,
                              combine(extract(sums, earlier), own));
      });
    });
  }

  Value inOrder(Value terms) {
    Shape plane = shape;
    plane[dim] = 1;
    Emitter::Values initial{terms, filled(plane, lowering.identity(op.getCombiner(), running))};
    return emitter.loop(shape[dim], initial, [&](const Size &position, ValueRange carried) {
      Index starts(shape.size(), 0);
      starts[dim] = position;
      Value sums = elementwise({carried[1], slice(carried[0], starts, plane)}, plane, running,
                               [&](ValueRange pair) { return combine(pair[0], pair[1]); });
      return Emitter::Values{insert(carried[0], sums, starts, plane), sums};
    })[0];
  }

  ScanOp op;
  Shape shape;
  size_t dim;
  DType running;
};

/// A merge sort of positions. Each place of a merged run finds its *split*: how many of the places
/// before it are taken from the left run. That is a binary search, of the whole run for the first
/// place of a chunk, and of a chunk's length for the others. So a round takes linear time.
class Sort : TensorBuilder {
public:
  Sort(Lowering &lowering, ArgsortOp op)
      : TensorBuilder(lowering), op(op), shape(shapeOf(op)), length(shape.back()) {}

  Value lower() {
    Value unsorted = generate(shape, DType::I64,
                              [&](const Index &index) { return emitter.evaluate(index.back()); });
    return doubling(emitter, length, unsorted, [&](auto &width, auto &level, Value order) {
      return mergeRuns(order, width, level);
    });
  }

private:
  static constexpr int64_t kChunkBits = 6;
  static constexpr int64_t kChunk = int64_t{1} << kChunkBits;

  /// The two runs that a place is merged from.
  struct Pair {
    Value order;
    Index row;
    Size start, leftCount, rightCount;
    /// How many places of the merged run come before this one.
    Size offset;
  };

  Pair pairAt(Value order, const Index &index, const Size &width) {
    Size offset = emitter.name(mod(index.back(), 2 * width));
    Size start = emitter.name(index.back() - offset);
    Size leftCount = emitter.name(min(width, length - start));
    Size rightCount = emitter.name(min(width, length - start - leftCount));
    return {order, leading(index), start, leftCount, rightCount, offset};
  }

  /// The original position of what is at `place`, counted from the pair's start. A place beyond the
  /// row is read only to be ignored.
  Value positionAt(const Pair &pair, const Size &place) {
    return extract(pair.order, appended(pair.row, {max(min(pair.start + place, length - 1), 0)}));
  }

  /// The left one wins a tie, which keeps the sort stable.
  Number rightGoesFirst(const Pair &pair, const Size &left, const Size &right) {
    DType dtype = dtypeOf(op.getInput());
    auto keyAt = [&](const Size &place) {
      Index index = appended(pair.row, {emitter.define(positionAt(pair, place), length)});
      return lowering.convert(extract(lowered(op.getInput()), index), dtype, widened(dtype));
    };
    Value rightKey = keyAt(pair.leftCount + right), leftKey = keyAt(left);
    return lowering.arithmetic.sortsBefore(rightKey, leftKey, widened(dtype), op.getDescending());
  }

  /// The split is from `least` to `most`, which are fewer than `2^steps` apart.
  Value findSplit(const Pair &pair, const Size &least, const Size &most, const Size &steps) {
    Emitter::Values range{number(max(least, pair.offset - pair.rightCount)),
                          number(min(most, pair.leftCount))};
    return emitter.loop(steps, range, [&](const Size &, ValueRange bounds) {
      Number low = number(bounds[0]), high = number(bounds[1]), middle = (low + high) >> 1;
      Size left = emitter.define(middle, INT64_MAX);
      Number isPast = (high <= low) | rightGoesFirst(pair, left, pair.offset - left - 1);
      return Emitter::Values{isPast.select(low, middle + 1), isPast.select(middle, high)};
    })[0];
  }

  Value mergeRuns(Value order, const Size &width, const Size &level) {
    Shape chunks = appended(leading(shape), {ceilDiv(length, kChunk)});
    Value splits = generate(chunks, DType::I64, [&](const Index &index) {
      Pair pair = pairAt(order, appended(leading(index), {index.back() * kChunk}), width);
      return findSplit(pair, 0, pair.offset, level + 1);
    });
    return generate(shape, DType::I64, [&](const Index &index) -> Value {
      Pair pair = pairAt(order, index, width);
      // Runs that are shorter than a chunk start a pair with each chunk, whose split is then 0.
      Size known = emitter.define(
          extract(splits, appended(pair.row, {floorDiv(index.back(), kChunk)})), INT64_MAX);
      Size most = known + mod(pair.offset, kChunk);
      Size left =
          emitter.define(findSplit(pair, known, most, min(level + 1, kChunkBits)), INT64_MAX);
      Size right = pair.offset - left;
      Number takesRight =
          (number(right) < number(pair.rightCount)) &
          ((number(pair.leftCount) <= number(left)) | rightGoesFirst(pair, left, right));
      Number place = takesRight.select(number(pair.leftCount + right), number(left));
      return positionAt(pair, emitter.define(place, INT64_MAX));
    });
  }

  ArgsortOp op;
  Shape shape;
  Size length;
};

} // namespace

Value lowerScan(Lowering &lowering, ScanOp op) { return Scan(lowering, op).lower(); }

Value lowerSort(Lowering &lowering, ArgsortOp op) { return Sort(lowering, op).lower(); }

} // namespace kiln::linalg
