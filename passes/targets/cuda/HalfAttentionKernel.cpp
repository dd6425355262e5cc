// Attention on the tensor cores. A warp keeps its scores in registers, from their product through
// an online softmax to the product with the values. Where there are few queries, the warps share
// each tile of keys instead, the blocks of a cluster share the tiles, and all are joined at the
// end. The next tile is copied meanwhile, unless the bias hides all of it.

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/Attention.h"
#include "passes/targets/cuda/Epilogue.h"
#include "passes/targets/cuda/WarpProduct.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

using Values = Emitter::Values;

/// The lanes that share a row of sums.
constexpr int64_t kLanesPerRow = 4;

/// For each of a lane's rows, the largest score so far and its part of the total weight.
struct Progress {
  Progress(ValueRange packed, int64_t rows)
      : largest(packed.take_front(rows)), totals(packed.slice(rows, rows)),
        sums(packed.drop_front(2 * rows)) {}
  Values pack() const {
    return llvm::to_vector_of<Value>(llvm::concat<const Value>(largest, totals, sums));
  }

  Values largest, totals, sums;
};

class HalfAttention : QueryBlock {
public:
  explicit HalfAttention(ThreadBlock &block)
      : QueryBlock(block), warpRows(tiling.queries / tiling.warpsDown), ownRows(warpRows / 8),
        warpKeys(tiling.keys / tiling.warpsAcross()),
        warp(delinearize(floorDiv(block.thread, kWarpSize),
                         {tiling.warpsDown, tiling.warpsAcross()})),
        queries(block, tiling.dtype, tiling.queries, tiling.depth),
        keys(block, tiling.dtype, tiling.keys, tiling.depth, tiling.stages),
        values(block, tiling.dtype, tiling.keys, tiling.features, tiling.stages),
        scoring(block, tiling.dtype, Multiplier::TensorCores, warpRows, warpKeys,
                warp[0] * warpRows, warp[1] * warpKeys),
        summing(block, tiling.dtype, Multiplier::TensorCores, warpRows, tiling.features,
                warp[0] * warpRows, 0) {}

  void emit() {
    block.awaitInputs();
    emitter.when(less(0, tiles),
                 [&] { queries.fill(op.getQuery(), placementIn(op.getQuery(), firstQuery)); });
    fetch(0);
    Values start(ownRows, emitter.real(-INFINITY, emitter.getF32Type()));
    start.append(ownRows, emitter.zero(emitter.getF32Type()));
    start.append(summing.zeros());
    finish(Progress(skipsTiles() ? visitVisibleTiles(start) : visitAllTiles(start), ownRows));
  }

private:
  Number number(Value value) const { return block.number(value); }
  Number larger(Value a, Value b) const {
    return number(block.arithmetic.apply(Function::Max, DType::F32, {a, b}));
  }
  Number weightOf(Value score, const Number &base) const {
    return number(quickExp(emitter, number(score) - base));
  }

  void fetch(const Size &tile) {
    emitter.when(less(tile, tiles), [&] {
      Size stage = mod(tile, tiling.stages), first = firstKeyOf(emitter.name(tile, tiles));
      keys.stage(stage).fill(op.getKey(), placementIn(op.getKey(), first));
      values.stage(stage).fill(op.getValue(), placementIn(op.getValue(), first));
      commitCopies(emitter);
    });
  }

  Values visitAllTiles(ValueRange start) {
    return emitter.loop(tiles, start, [&](const Size &tile, ValueRange carried) {
      Values bias = biasOf(tile);
      waitForCopies(emitter, 0);
      barrier(emitter);
      fetch(tile + 1);
      return attend(tile, bias, Progress(carried, ownRows));
    });
  }

  /// Beside its progress, a thread carries whether the tile has been fetched.
  Values visitVisibleTiles(Values start) {
    start.push_back(emitter.holds(1));
    Values end = emitter.loop(tiles, start, [&](const Size &tile, ValueRange carried) {
      Progress progress(carried.drop_back(), ownRows);
      Value seesNext = seesAny(block.clamped(tile + 1, tiles), progress);
      waitForCopies(emitter, 0);
      seesNext = barrierWithVote(emitter, seesNext);
      emitter.when(seesNext, [&] { fetch(tile + 1); });
      Values next = branch(
          carried.back(), [&] { return attend(tile, biasOf(tile), progress); },
          [&] { return progress.pack(); });
      next.push_back(seesNext);
      return next;
    });
    end.pop_back();
    return end;
  }

  /// That of each of this lane's scores, or nothing.
  Values biasOf(const Size &tile) {
    Values bias;
    for (int64_t score = 0; op.getBias() && score < warpRows * warpKeys / kWarpSize; score += 2) {
      auto [row, key] = scoring.placeOf(score);
      Value pair = biasAt(row, floorDiv(firstKeyOf(tile) + key, 2), 2);
      for (int64_t lane : {0, 1})
        bias.push_back(vector::ExtractOp::create(emitter, pair, lane));
    }
    return bias;
  }

  /// Whether any of this lane's scores in the tile may have a weight.
  Value seesAny(const Size &tile, const Progress &progress) {
    Values highest(ownRows);
    for (auto [score, bias] : llvm::enumerate(biasOf(tile))) {
      Value &ofRow = highest[scoring.ownRowOf(score)];
      ofRow = ofRow ? larger(ofRow, bias) : bias;
    }
    Number hidesAll = number(emitter.holds(1));
    for (auto [bias, largest] : llvm::zip_equal(highest, progress.largest))
      hidesAll = hidesAll & hides(number(bias), number(largest));
    return !hidesAll;
  }

  Values attend(const Size &tile, ValueRange bias, Progress progress) {
    Size stage = mod(tile, tiling.stages);
    Values scores = scoring.multiply(scoring.zeros(), queries, keys.stage(stage), 0, keys.chunks());
    Values earlier = progress.largest;
    for (auto [i, score] : llvm::enumerate(scores)) {
      Number biased = rows::score<Number>(op, number(score), [&] { return number(bias[i]); });
      Size key = firstKeyOf(tile) + scoring.placeOf(i).second;
      score = number(emitter.holds(less(key, keyCount))).select(biased, biased.like(-INFINITY));
      Value &largest = progress.largest[scoring.ownRowOf(i)];
      largest = larger(largest, score);
    }

    SmallVector<Number> bases, factors;
    for (auto [largest, total, before] :
         llvm::zip_equal(progress.largest, progress.totals, earlier)) {
      largest = block.combineLanes(Combiner::Max, DType::F32, largest, kLanesPerRow);
      bases.push_back(rows::baseOf(number(largest)));
      factors.push_back(weightOf(before, bases.back()));
      total = number(total) * factors.back();
    }
    for (auto [i, score] : llvm::enumerate(scores)) {
      int64_t row = scoring.ownRowOf(i);
      score = weightOf(score, bases[row]);
      progress.totals[row] = number(progress.totals[row]) + number(score);
    }
    progress.sums = summing.multiplyHeld(scaled(progress.sums, factors), scores,
                                         values.stage(stage), warp[1] * warpKeys);
    return progress.pack();
  }

  Values scaled(Values sums, ArrayRef<Number> factors) const {
    for (auto [i, sum] : llvm::enumerate(sums))
      sum = number(sum) * factors[summing.ownRowOf(i)];
    return sums;
  }

  /// For each row, what makes this warp's sums its part of the results.
  SmallVector<Number> finalFactors(Progress progress) {
    for (Value &total : progress.totals)
      total = block.combineLanes(Combiner::Sum, DType::F32, total, kLanesPerRow);
    int64_t across = tiling.warpsAcross() * tiling.splits;
    if (across == 1)
      return llvm::map_to_vector(progress.totals, [&](Value x) { return normalizer(number(x)); });

    Value largestOf = block.allocateShared(across * tiling.queries * 4);
    Value totalOf = block.allocateShared(across * tiling.queries * 4);
    auto slot = [&](const Size &other, int64_t row) {
      return other * tiling.queries + warp[0] * warpRows + 8 * row +
             floorDiv(mod(block.thread, kWarpSize), kLanesPerRow);
    };
    emitter.when(equal(mod(block.thread, kLanesPerRow), 0), [&] {
      for (int64_t rank : llvm::seq(tiling.splits))
        for (int64_t row : llvm::seq(ownRows)) {
          Size own = slot(split * tiling.warpsAcross() + warp[1], row);
          emitter.store(progress.largest[row], block.inBlock(largestOf, rank), own);
          emitter.store(progress.totals[row], block.inBlock(totalOf, rank), own);
        }
    });
    block.publishShared();
    return llvm::map_to_vector(llvm::seq(ownRows), [&](int64_t row) {
      auto load = [&](Value memory, int64_t other) {
        return number(emitter.load(emitter.getF32Type(), memory, slot(other, row)));
      };
      Number largest = load(largestOf, 0), total = largest.like(0);
      for (int64_t other = 1; other < across; ++other)
        largest = larger(largest, load(largestOf, other));
      Number base = rows::baseOf(largest);
      for (int64_t other : llvm::seq(across))
        total = load(totalOf, other).mulAdd(weightOf(load(largestOf, other), base), total);
      return weightOf(progress.largest[row], base) * normalizer(total);
    });
  }

  void finish(const Progress &progress) {
    block.recycleShared();
    Values results = scaled(progress.sums, finalFactors(progress));
    SumTile result(block, DType::F32, tiling.queries, tiling.features, tiling.warpsAcross());
    summing.store(results, result, warp[1]);
    block.publishShared();
    int64_t share = tiling.queries / tiling.splits;
    Epilogue(block, DType::F32, placementIn(op, firstQuery + split * share), share, tiling.features)
        .finish(result);
  }

  int64_t warpRows, ownRows, warpKeys;
  /// Its place along the queries, and along the keys.
  Index warp;
  OperandTile queries, keys, values;
  WarpProduct scoring, summing;
};

} // namespace

void emitHalfAttention(ThreadBlock &block) { HalfAttention(block).emit(); }

} // namespace kiln::cuda
