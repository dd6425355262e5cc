#include "passes/targets/cpu/TileSoftmax.h"

#include "passes/targets/common/Approximations.h"
#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cpu/Shuffles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln::cpu {

using Values = Emitter::Values;

/// It skips NaN, which takes one instruction and not four.
static Number larger(const Number &a, const Number &b) { return (a < b).select(b, a); }

Number TileSoftmax::load(Value memory, const Size &first, int64_t width) const {
  Run run = runFrom(first, width);
  return task.arithmetic.number(task.arithmetic.load(dtype, memory, run.position, run.lanes));
}

void TileSoftmax::store(Value value, Value memory, const Size &first, int64_t width) const {
  Run run = runFrom(first, width);
  task.emitter.store(value, memory, run.position, run.lanes);
}

Number TileSoftmax::expOfNegative(const Number &x) const {
  if (dtype == DType::F32)
    return approximateExpOfNegative(x);
  return task.arithmetic.number(task.arithmetic.apply(Function::Exp, dtype, Value(x)));
}

void TileSoftmax::begin() {
  if (!hasBlocks)
    return;
  note(kLargest, task.arithmetic.identity(Combiner::Max, dtype));
  note(kTotal, task.arithmetic.identity(Combiner::Sum, dtype));
}

/// Also fills the last vector up with scores that get no weight.
Number TileSoftmax::findLargest(ArrayRef<Row> rows, const Size &count, Score score) {
  Emitter &emitter = task.emitter;
  Number lowest = task.arithmetic.number(task.arithmetic.identity(Combiner::Max, dtype));
  auto step = [&](const Size &first, Value mask, Values largest) {
    // A row may come twice, so all are read before any is written.
    auto scores = llvm::map_to_vector(llvm::seq(rows.size()), [&](size_t row) {
      Number x = score(row, first, mask, load(rows[row].scores, first, lanes));
      return mask ? task.arithmetic.number(mask).select(x, lowest) : x;
    });
    for (auto [row, x, own] : llvm::zip_equal(rows, scores, largest)) {
      store(x, row.scores, first, lanes);
      own = larger(task.arithmetic.number(own), x);
    }
    return largest;
  };
  Size whole = floorDiv(count, lanes), rest = mod(count, lanes);
  Values largest(rows.size(), emitter.splat(lowest, lanes));
  largest = emitter.loop(whole, largest, [&](const Size &i, ValueRange soFar) {
    return step(i * lanes, nullptr, soFar);
  });
  largest = emitter.loop(less(0, rest), largest, [&](const Size &, ValueRange soFar) {
    return step(whole * lanes, emitter.holds(less(Emitter::laneNumber(lanes), rest)), soFar);
  });
  largest.resize(kMostRows, largest.back());
  return task.arithmetic.number(foldEach(emitter, largest, larger));
}

/// Takes each row's noted factor off its scores, and gives the totals of the weights.
Number TileSoftmax::exponentiate(ArrayRef<Row> rows, const Size &count) {
  Emitter &emitter = task.emitter;
  // Ties may round up, and NaN need not be kept, since the row's total has it.
  auto narrowed = [&](const Number &x) {
    return ((x.bits() + 0x8000) >> 16)
        .convert<arith::TruncIOp>(task.arithmetic.memoryType(weightType));
  };
  Values totals(rows.size(), emitter.splat(task.arithmetic.identity(Combiner::Sum, dtype), lanes));
  totals = emitter.loop(ceilDiv(count, lanes), totals, [&](const Size &i, Values soFar) {
    auto weights = llvm::map_to_vector(llvm::seq<int64_t>(rows.size()), [&](int64_t row) {
      return expOfNegative(load(rows[row].scores, i * lanes, lanes) - factorOf(row));
    });
    for (auto [row, x, own] : llvm::zip_equal(rows, weights, soFar)) {
      store(weightType == dtype ? x : narrowed(x), row.weights, i * lanes, lanes);
      own = task.arithmetic.number(own) + x;
    }
    return soFar;
  });
  totals.resize(kMostRows, totals.back());
  return task.arithmetic.number(foldEach(emitter, totals, std::plus<>()));
}

void TileSoftmax::weigh(ArrayRef<Row> rows, const Size &count, Score score) {
  Number own = findLargest(rows, count, score);
  Number largest = hasBlocks ? larger(own, noted(kLargest)) : own, base = rows::baseOf(largest);
  note(kFactor, base);
  Number total = exponentiate(rows, count);
  if (hasBlocks) {
    Number factor = expOfNegative(noted(kLargest) - base);
    total = noted(kTotal).mulAdd(factor, total);
    note(kLargest, largest);
    note(kFactor, factor);
  }
  note(kTotal, total);
}

void TileSoftmax::finish(const Size &givesZeros) {
  note(kFactor,
       rows::normalizer(noted(kTotal), task.arithmetic.number(task.emitter.holds(givesZeros))));
}

} // namespace kiln::cpu
