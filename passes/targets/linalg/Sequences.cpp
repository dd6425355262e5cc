// Scans, sorts and scatters, which linalg lacks, as rounds of ops whose elements are independent.
//
// Every loop here starts from a tensor whose contents do not matter. IREE 3.14 can lose the offset
// of one that enters a loop, if sizes are not fixed.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/linalg/TensorBuilder.h"

using namespace mlir;

namespace kiln::linalg {
namespace {

using Reader = function_ref<Value(const Index &)>;

/// Rounds for each `width` of 1, 2, 4 and so on below a length, and at least one.
struct Doubling {
  /// Makes the next tensor from the last one's elements. `level` is the width's logarithm.
  using Round = function_ref<Value(const Size &width, const Size &level, Reader last)>;

  Doubling(Lowering &lowering, const Size &length, Value room, Reader first, Round round) {
    Emitter &emitter = lowering.emitter;
    Emitter::Values initial{emitter.integer(0), room};
    auto nothing = [](OpBuilder &, Location, ValueRange) {};
    auto loop =
        scf::WhileOp::create(emitter, ValueRange(initial).getTypes(), initial, nothing, nothing);
    auto widthAt = [&](Value level) {
      return emitter.define(Number(emitter, emitter.integer(1)) << Number(emitter, level),
                            INT64_MAX);
    };
    emitter.setInsertionPointToStart(loop.getBeforeBody());
    Value goesOn = emitter.holds(less(widthAt(loop.getBeforeArguments()[0]), max(length, 2)));
    scf::ConditionOp::create(emitter, goesOn, loop.getBeforeArguments());

    emitter.setInsertionPointToStart(loop.getAfterBody());
    Number level(emitter, loop.getAfterArguments()[0]);
    Size width = widthAt(level);
    Value next = round(width, emitter.define(level, 64), [&](const Index &index) {
      Value given = first(index);
      Value carried = TensorBuilder(lowering).extract(loop.getAfterArguments()[1], index);
      return emitter.choose(level.equals(0), given, carried);
    });
    scf::YieldOp::create(emitter, ValueRange{level + 1, next});
    emitter.setInsertionPointAfter(loop);
    rounds = emitter.define(loop.getResult(0), 64);
    result = loop.getResult(1);
  }

  Size rounds;
  Value result;
};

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
    auto round = [&](const Size &width, const Size &, Reader sums) {
      return generate(shape, running, [&](const Index &index) {
        Index earlier = index;
        earlier[dim] = max(index[dim] - width, 0);
        Value own = sums(index), both = combine(sums(earlier), own);
        return emitter.choose(emitter.holds(less(index[dim], width)), own, both);
      });
    };
    auto term = [&](const Index &index) { return extract(terms, index); };
    return Doubling(lowering, shape[dim], empty(shape, running), term, round).result;
  }

  Value inOrder(Value terms) {
    Shape plane = shape;
    plane[dim] = 1;
    auto startsOf = [&](const Size &position) {
      Index starts(shape.size(), 0);
      starts[dim] = position;
      return starts;
    };
    return emitter.loop(shape[dim], empty(shape, running), [&](const Size &i, ValueRange sums) {
      Emitter::Values planes{slice(sums[0], startsOf(max(i - 1, 0)), plane),
                             slice(terms, startsOf(i), plane)};
      Value next = elementwise(planes, plane, running, [&](ValueRange pair) {
        Value both = combine(pair[0], pair[1]);
        return emitter.choose(emitter.holds(i), both, pair[1]);
      });
      return Emitter::Values{insert(sums[0], next, startsOf(i), plane)};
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
  Sort(Lowering &lowering, Value keys, Shape shape, DType dtype, bool descending)
      : TensorBuilder(lowering), keys(keys), shape(shape), length(shape.back()), dtype(dtype),
        descending(descending) {}

  Doubling lower() {
    return {lowering, length, empty(shape, DType::I64),
            [&](const Index &index) { return emitter.evaluate(index.back()); },
            [&](auto &width, auto &level, Reader order) { return mergeRuns(order, width, level); }};
  }

private:
  static constexpr int64_t kChunkBits = 6;
  static constexpr int64_t kChunk = int64_t{1} << kChunkBits;

  /// The two runs that a place is merged from.
  struct Pair {
    Reader order;
    Index row;
    Size start, leftCount, rightCount;
    /// How many places of the merged run come before this one.
    Size offset;
  };

  Pair pairAt(Reader order, const Index &index, const Size &width) {
    Size offset = emitter.name(mod(index.back(), 2 * width));
    Size start = emitter.name(index.back() - offset);
    Size leftCount = emitter.name(min(width, length - start));
    Size rightCount = emitter.name(min(width, length - start - leftCount));
    return {order, leading(index), start, leftCount, rightCount, offset};
  }

  /// The original position of what is at `place`, counted from the pair's start. A place beyond the
  /// row is read only to be ignored.
  Value positionAt(const Pair &pair, const Size &place) {
    return pair.order(appended(pair.row, {max(min(pair.start + place, length - 1), 0)}));
  }

  /// The left one wins a tie, which keeps the sort stable.
  Number rightGoesFirst(const Pair &pair, const Size &left, const Size &right) {
    auto keyAt = [&](const Size &place) {
      Index index = appended(pair.row, {emitter.define(positionAt(pair, place), length)});
      return lowering.convert(extract(keys, index), dtype, widened(dtype));
    };
    Value rightKey = keyAt(pair.leftCount + right), leftKey = keyAt(left);
    return lowering.arithmetic.sortsBefore(rightKey, leftKey, widened(dtype), descending);
  }

  Size findSplit(const Pair &pair, const Size &least, const Size &most, const Size &steps) {
    return search(
        max(least, pair.offset - pair.rightCount), min(most, pair.leftCount), steps,
        [&](const Size &left) { return rightGoesFirst(pair, left, pair.offset - left - 1); });
  }

  Value mergeRuns(Reader order, const Size &width, const Size &level) {
    Shape chunks = appended(leading(shape), {ceilDiv(length, kChunk)});
    Value splits = generate(chunks, DType::I64, [&](const Index &index) {
      Pair pair = pairAt(order, appended(leading(index), {index.back() * kChunk}), width);
      return emitter.evaluate(findSplit(pair, 0, pair.offset, level + 1));
    });
    return generate(shape, DType::I64, [&](const Index &index) -> Value {
      Pair pair = pairAt(order, index, width);
      // Runs that are shorter than a chunk start a pair with each chunk, whose split is then 0.
      Size known = emitter.define(
          extract(splits, appended(pair.row, {floorDiv(index.back(), kChunk)})), INT64_MAX);
      Size most = known + mod(pair.offset, kChunk);
      Size left = findSplit(pair, known, most, min(level + 1, kChunkBits));
      Size right = pair.offset - left;
      Number takesRight =
          (number(right) < number(pair.rightCount)) &
          ((number(pair.leftCount) <= number(left)) | rightGoesFirst(pair, left, right));
      Number place = takesRight.select(number(pair.leftCount + right), number(left));
      return positionAt(pair, emitter.define(place, INT64_MAX));
    });
  }

  Value keys;
  Shape shape;
  Size length;
  DType dtype;
  bool descending;
};

} // namespace

Value lowerScan(Lowering &lowering, ScanOp op) { return Scan(lowering, op).lower(); }

Value lowerSort(Lowering &lowering, ArgsortOp op) {
  Value keys = lowering.tensors.lookup(op.getInput());
  return Sort(lowering, keys, shapeOf(op), dtypeOf(op.getInput()), op.getDescending())
      .lower()
      .result;
}

/// A stable sort brings each element's updates together, in order, where a binary search finds
/// them.
Value lowerScatter(Lowering &lowering, ScatterOp op, Value targets) {
  TensorBuilder builder(lowering);
  Emitter &emitter = lowering.emitter;
  Size count = product(shapeOf(op.getUpdates()));
  Value updates = builder.reshape(op.getUpdates(), {count});
  Doubling sorted = Sort(lowering, targets, {count}, DType::I64, /*descending=*/false).lower();
  auto updateAt = [&](const Size &rank) {
    return emitter.define(builder.extract(sorted.result, {rank}), count);
  };
  auto countBelow = [&](const Size &target) {
    return builder.search(0, count, min(sorted.rounds + 1, count), [&](const Size &rank) {
      Value found = builder.extract(targets, {updateAt(min(rank, count - 1))});
      return builder.number(target) <= builder.number(found);
    });
  };
  return builder.generate(shapeOf(op), dtypeOf(op), [&](const Index &index) {
    Size target = linearize(index, shapeOf(op));
    Size first = countBelow(target), last = countBelow(target + 1);
    Value old = builder.extract(builder.lowered(op.getBase()), index);
    return emitter.loop(last - first, old, [&](const Size &i, ValueRange soFar) {
      Value update = builder.extract(updates, {updateAt(first + i)});
      if (op.getCombiner())
        update = lowering.apply(functionOf(*op.getCombiner()), dtypeOf(op), {soFar[0], update});
      return Emitter::Values{update};
    })[0];
  });
}

} // namespace kiln::linalg
