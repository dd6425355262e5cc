// A block takes some queries of one head, and goes through the keys a tile at a time with an online
// softmax, so that the scores never leave shared memory. The values are copied while the scores
// are multiplied, and the next keys while the values are.

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/Attention.h"
#include "passes/targets/cuda/Epilogue.h"
#include "passes/targets/cuda/WarpProduct.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The scores of a row that one thread weighs in each tile.
constexpr int64_t kScoresPerThread = 4;

class FloatAttention : QueryBlock {
public:
  explicit FloatAttention(ThreadBlock &block)
      : QueryBlock(block), threadsPerRow(tiling.keys / kScoresPerThread),
        queries(block, tiling.dtype, tiling.queries, tiling.depth),
        keys(block, tiling.dtype, tiling.keys, tiling.depth),
        values(block, tiling.dtype, tiling.keys, tiling.features),
        weights(block, tiling.dtype, tiling.queries, tiling.keys),
        scores(block, DType::F32, tiling.queries, tiling.keys),
        factors(block.allocateShared(tiling.queries * 4)), scoring(productFor(tiling.keys)),
        summing(productFor(tiling.features)) {}

  void emit() {
    emitter.when(less(0, tiles), [&] { fill(queries, op.getQuery(), firstQuery); });
    fetchKeys(0, emitter.holds(1));

    // Beside its sums, a thread carries a largest score and a total weight for each of its rows,
    // and whether the tile has been fetched.
    Emitter::Values start(passes(), emitter.real(-INFINITY, emitter.getF32Type()));
    start.append(passes(), emitter.zero(emitter.getF32Type()));
    start.append(summing.zeros());
    start.push_back(emitter.holds(1));
    Emitter::Values end = emitter.loop(tiles, start, [&](const Size &tile, ValueRange carried) {
      Value seesNext = emitter.holds(1);
      if (skipsTiles())
        seesNext = seesAny(block.clamped(tile + 1, tiles), carried.take_front(passes()));
      waitForCopies(emitter, 0);
      seesNext = barrierWithVote(emitter, seesNext);
      auto visit = [&] { return attend(tile, seesNext, carried.drop_back()); };
      auto skip = [&] {
        fetchKeys(tile + 1, seesNext);
        return Emitter::Values(carried.drop_back());
      };
      Emitter::Values next = skipsTiles() ? branch(carried.back(), visit, skip) : visit();
      next.push_back(seesNext);
      return next;
    });
    end.pop_back();
    finish(ArrayRef(end).slice(passes(), passes()), ArrayRef(end).drop_front(2 * passes()));
  }

private:
  WarpProduct productFor(int64_t columns) const {
    int64_t across = tiling.warpsAcross(), rows = tiling.queries / tiling.warpsDown;
    Index warp = delinearize(floorDiv(block.thread, kWarpSize), {tiling.warpsDown, across});
    return {block,
            tiling.dtype,
            Multiplier::Lanes,
            rows,
            columns / across,
            warp[0] * rows,
            warp[1] * (columns / across)};
  }

  int64_t passes() const { return tiling.queries * threadsPerRow / block.threads; }

  Size rowIn(int64_t pass) const {
    return pass * (block.threads / threadsPerRow) + floorDiv(block.thread, threadsPerRow);
  }

  void fill(const OperandTile &tile, Value tensor, const Size &firstRow) const {
    tile.fill(tensor, placementIn(tensor, firstRow));
  }

  void fetchKeys(const Size &tile, Value isSeen) {
    emitter.when(block.number(isSeen) & block.number(emitter.holds(less(tile, tiles))),
                 [&] { fill(keys, op.getKey(), firstKeyOf(tile)); });
    commitCopies(emitter);
  }

  /// Of this thread's scores in the row.
  Number biasOf(const Size &row, const Size &firstKey) {
    Size number = floorDiv(firstKey, kScoresPerThread) + mod(block.thread, threadsPerRow);
    return block.number(biasAt(row, number, kScoresPerThread));
  }

  /// Whether any of this thread's scores in the tile may have a weight.
  Value seesAny(const Size &tile, ValueRange largest) {
    Number hidesAll = block.number(emitter.holds(1));
    for (auto [pass, ofRow] : llvm::enumerate(largest)) {
      Value highest =
          block.arithmetic.fold(Combiner::Max, DType::F32, biasOf(rowIn(pass), firstKeyOf(tile)));
      hidesAll = hidesAll & hides(block.number(highest), block.number(ofRow));
    }
    return !hidesAll;
  }

  Emitter::Values attend(const Size &tile, Value seesNext, ValueRange progress) {
    fill(values, op.getValue(), firstKeyOf(tile));
    commitCopies(emitter);
    scoring.store(scoring.multiply(scoring.zeros(), queries, keys, 0, keys.chunks()), scores);
    barrier(emitter);
    fetchKeys(tile + 1, seesNext);

    Emitter::Values next(progress.take_front(2 * passes()));
    for (int64_t pass : llvm::seq(passes()))
      weigh(rowIn(pass), firstKeyOf(tile), next[pass], next[passes() + pass]);
    waitForCopies(emitter, 1);
    barrier(emitter);
    next.append(summing.multiplyUntransposed(
        summing.scaleRows(progress.drop_front(2 * passes()), factors), weights, values));
    return next;
  }

  /// Turns a row's scores into weights, and leaves the factor that its earlier sums now need.
  void weigh(const Size &row, const Size &firstKey, Value &largest, Value &total) {
    Arithmetic &arithmetic = block.arithmetic;
    Size member = mod(block.thread, threadsPerRow);
    Number score = rows::score<Number>(
        op, block.number(scores.load(row, member * kScoresPerThread, kScoresPerThread)),
        [&] { return biasOf(row, firstKey); });
    Size key = firstKey + member * kScoresPerThread + Emitter::laneNumber(kScoresPerThread);
    score = block.number(emitter.holds(less(key, keyCount))).select(score, score.like(-INFINITY));

    Value ofTile =
        block.combineLanes(Combiner::Max, DType::F32,
                           arithmetic.fold(Combiner::Max, DType::F32, score), threadsPerRow);
    Number earlier = block.number(largest);
    largest = arithmetic.apply(Function::Max, DType::F32, {largest, ofTile});
    Number base = rows::baseOf(block.number(largest));
    auto weightOf = [&](const Number &x) {
      return block.number(arithmetic.apply(Function::Exp, DType::F32, Value(x - base)));
    };
    Number weight = weightOf(score), factor = weightOf(earlier);
    total = block.number(total).mulAdd(
        factor, block.number(arithmetic.fold(Combiner::Sum, DType::F32, weight)));
    weights.store(weight, row, member, kScoresPerThread);
    setFactor(row, factor);
  }

  void setFactor(const Size &row, Value factor) {
    emitter.when(equal(mod(block.thread, threadsPerRow), 0),
                 [&] { emitter.store(factor, factors, row); });
  }

  void finish(ValueRange totals, ValueRange sums) {
    barrier(emitter);
    for (auto [pass, part] : llvm::enumerate(totals))
      setFactor(rowIn(pass), normalizer(block.number(block.combineLanes(Combiner::Sum, DType::F32,
                                                                        part, threadsPerRow))));
    barrier(emitter);
    Emitter::Values results = summing.scaleRows(sums, factors);
    block.recycleShared();
    SumTile result(block, DType::F32, tiling.queries, tiling.features);
    summing.store(results, result);
    block.publishShared();
    Epilogue(block, DType::F32, placementIn(op, firstQuery), tiling.queries, tiling.features)
        .finish(result);
  }

  int64_t threadsPerRow;
  OperandTile queries, keys, values, weights;
  SumTile scores;
  Value factors;
  WarpProduct scoring, summing;
};

} // namespace

void emitFloatAttention(ThreadBlock &block) { FloatAttention(block).emit(); }

} // namespace kiln::cuda
