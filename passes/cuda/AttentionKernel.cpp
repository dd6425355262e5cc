// A block takes some queries of one head, and goes through the keys a tile at a time with an online
// softmax, so that the scores never leave shared memory. The values are copied while the scores
// are multiplied, and the next keys while the values are.

#include "passes/cuda/Schedules.h"
#include "passes/cuda/WarpProduct.h"

#include <cmath>

using namespace mlir;

namespace kiln::cuda {
namespace {

constexpr int64_t kWarps = 4;
/// The scores of a row that one thread weighs in each tile.
constexpr int64_t kScoresPerThread = 4;
/// The registers that a thread can spare for the weighted sums.
constexpr int64_t kMostSumBytes = 256;

struct Tiling {
  int64_t queries, keys, warpsDown;
  /// The op's sizes, padded to what the products take.
  int64_t depth = 0, features = 0;
};

/// Those that fit a block, from the best for much work to the best for little.
SmallVector<Tiling> possibleTilings(AttentionOp op) {
  DType dtype = dtypeOf(op.getQuery()), sumType = dtypeOf(op);
  std::optional<int64_t> depth = shapeOf(op.getQuery()).back().constant();
  std::optional<int64_t> features = shapeOf(op).back().constant();
  if (depth.value_or(0) <= 0 || features.value_or(0) <= 0 || sumType != DType::F32)
    return {};
  SmallVector<Tiling> tilings;
  for (Tiling tiling : {Tiling{64, 64, 2}, {32, 64, 2}, {16, 64, 1}, {32, 32, 2}}) {
    tiling.depth = llvm::alignTo(*depth, 2 * kVectorBytes / byteWidth(dtype));
    tiling.features = llvm::alignTo(*features, 16 * kWarps / tiling.warpsDown);
    int64_t bytes = OperandTile::bytesFor(dtype, tiling.queries + tiling.keys, tiling.depth) +
                    OperandTile::bytesFor(dtype, tiling.keys, tiling.features) +
                    OperandTile::bytesFor(dtype, tiling.queries, tiling.keys) +
                    SumTile::bytesFor(sumType, tiling.queries + 1, tiling.keys);
    int64_t sumBytes = tiling.queries * tiling.features * byteWidth(sumType) / (kWarps * kWarpSize);
    bool isLastResort = tiling.keys < 64;
    if (bytes <= kMostSharedBytes && sumBytes <= kMostSumBytes &&
        (!isLastResort || tilings.empty()))
      tilings.push_back(tiling);
  }
  return tilings;
}

Tiling chooseTiling(AttentionOp op, const Target &target) {
  SmallVector<Tiling> tilings = possibleTilings(op);
  Shape shape = shapeOf(op);
  int64_t queries = shape.end()[-2].estimate();
  for (const Tiling &tiling : tilings)
    if (queries >= tiling.queries &&
        product(leading(shape, 2)).estimate(4) * (queries / tiling.queries) >=
            target.multiprocessors)
      return tiling;
  return tilings.back();
}

class Attention {
public:
  Attention(Block &block, AttentionOp op)
      : block(block), emitter(block.emitter), op(op), dtype(dtypeOf(op.getQuery())),
        tiling(chooseTiling(op, block.target)), queryCount(shapeOf(op).end()[-2]),
        keyCount(shapeOf(op.getKey()).end()[-2]),
        head(
            block.spreadOver(appended(leading(shapeOf(op), 2), ceilDiv(queryCount, tiling.queries)),
                             kWarps * kWarpSize)),
        firstQuery(head.pop_back_val() * tiling.queries),
        threadsPerRow(tiling.keys / kScoresPerThread),
        queries(block, dtype, tiling.queries, tiling.depth),
        keys(block, dtype, tiling.keys, tiling.depth),
        values(block, dtype, tiling.keys, tiling.features),
        weights(block, dtype, tiling.queries, tiling.keys),
        scores(block, DType::F32, tiling.queries, tiling.keys),
        factors(block.allocateShared(tiling.queries * 4)), scoring(productFor(tiling.keys)),
        summing(productFor(tiling.features)) {}

  void emit() {
    Size tiles = ceilDiv(keyCount, tiling.keys);
    auto fetchKeys = [&](const Size &tile) {
      emitter.when(less(tile, tiles), [&] { fill(keys, op.getKey(), tile * tiling.keys); });
      commitCopies(emitter);
    };
    emitter.when(less(0, tiles), [&] { fill(queries, op.getQuery(), firstQuery); });
    fetchKeys(0);

    // Beside its sums, a thread carries a largest score and a total weight for each of its rows.
    Emitter::Values start(passes(), emitter.real(-INFINITY, emitter.getF32Type()));
    start.append(passes(), emitter.zero(emitter.getF32Type()));
    start.append(summing.zeros());
    Emitter::Values end = emitter.loop(tiles, start, [&](const Size &tile, ValueRange carried) {
      waitForCopies(emitter, 0);
      barrier(emitter);
      fill(values, op.getValue(), tile * tiling.keys);
      commitCopies(emitter);
      scoring.store(scoring.multiply(scoring.zeros(), queries, keys, 0, keys.chunks()), scores);
      barrier(emitter);
      fetchKeys(tile + 1);

      Emitter::Values next(carried.take_front(2 * passes()));
      for (int64_t pass : llvm::seq(passes()))
        weigh(rowIn(pass), tile * tiling.keys, next[pass], next[passes() + pass]);
      waitForCopies(emitter, 1);
      barrier(emitter);
      next.append(summing.multiplyUntransposed(
          summing.scaleRows(carried.drop_front(2 * passes()), factors), weights, values));
      return next;
    });
    finish(ArrayRef(end).slice(passes(), passes()), ArrayRef(end).drop_front(2 * passes()));
  }

private:
  WarpProduct productFor(int64_t columns) const {
    int64_t across = kWarps / tiling.warpsDown, rows = tiling.queries / tiling.warpsDown;
    Index warp = delinearize(floorDiv(block.thread, kWarpSize), {tiling.warpsDown, across});
    return {block,
            dtype,
            isHalf(dtype),
            rows,
            columns / across,
            warp[0] * rows,
            warp[1] * (columns / across)};
  }

  int64_t passes() const { return tiling.queries * threadsPerRow / block.threads; }

  Size rowIn(int64_t pass) const {
    return pass * (block.threads / threadsPerRow) + floorDiv(block.thread, threadsPerRow);
  }

  Placement placementIn(Value tensor, const Size &firstRow) const {
    Shape shape = shapeOf(tensor);
    return {shape.end()[-2], shape.back(), firstRow, 0,
            [&](const Size &row, const Size &column) { return appended(head, {row, column}); }};
  }

  void fill(const OperandTile &tile, Value tensor, const Size &firstRow) const {
    tile.fill(tensor, placementIn(tensor, firstRow));
  }

  /// The bias of the `number`th vector of keys. Beyond the last key or query, it is another's.
  Value biasAt(const Size &row, const Size &number) {
    Size query = block.clamped(firstQuery + row, queryCount);
    auto at = [&](const Size &vector, int64_t width) {
      Run run = block.runAt(block.clamped(vector, floorDiv(keyCount, width)), keyCount, width);
      return Evaluator(block, run.lanes).at(op.getBias(), appended(head, {query, run.position}));
    };
    if (mod(keyCount, kScoresPerThread) == 0)
      return at(number, kScoresPerThread);
    auto lanes = llvm::map_to_vector(llvm::seq(kScoresPerThread), [&](int64_t i) {
      return at(number * kScoresPerThread + i, 1);
    });
    return vector::FromElementsOp::create(
        emitter, Emitter::withLanes(emitter.getF32Type(), kScoresPerThread), lanes);
  }

  /// Turns a row's scores into weights, and leaves the factor that its earlier sums now need.
  void weigh(const Size &row, const Size &firstKey, Value &largest, Value &total) {
    Arithmetic &arithmetic = block.arithmetic;
    Size member = mod(block.thread, threadsPerRow);
    Number score = block.number(scores.load(row, member * kScoresPerThread, kScoresPerThread)) *
                   op.getScale().convertToDouble();
    if (op.getBias())
      score = score + block.number(biasAt(row, floorDiv(firstKey, kScoresPerThread) + member));
    Size key = firstKey + member * kScoresPerThread + Emitter::laneNumber(kScoresPerThread);
    score = block.number(emitter.holds(less(key, keyCount))).select(score, score.like(-INFINITY));

    Value ofTile =
        block.combineLanes(Combiner::Max, DType::F32,
                           arithmetic.fold(Combiner::Max, DType::F32, score), threadsPerRow);
    Number earlier = block.number(largest);
    largest = arithmetic.apply(Function::Max, DType::F32, {largest, ofTile});
    // So far every key may be masked, and -inf less -inf is NaN.
    Number base =
        block.number(largest).equals(-INFINITY).select(earlier.like(0), block.number(largest));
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
    for (auto [pass, part] : llvm::enumerate(totals)) {
      Number total =
          block.number(block.combineLanes(Combiner::Sum, DType::F32, part, threadsPerRow));
      // Without weights the sums are zero, and dividing makes them NaN, as a softmax would.
      Number givesZeros = block.number(emitter.holds(op.getSafe() ? 1 : equal(keyCount, 0)));
      setFactor(rowIn(pass),
                (givesZeros & total.equals(0)).select(total.like(0), total.like(1) / total));
    }
    barrier(emitter);
    Emitter::Values results = summing.scaleRows(sums, factors);
    block.recycleShared();
    SumTile result(block, DType::F32, tiling.queries, tiling.features);
    summing.store(results, result);
    barrier(emitter);
    result.finish(placementIn(op, firstQuery));
  }

  Block &block;
  Emitter &emitter;
  AttentionOp op;
  DType dtype;
  Tiling tiling;
  Size queryCount, keyCount;
  Index head;
  Size firstQuery;
  int64_t threadsPerRow;
  OperandTile queries, keys, values, weights;
  SumTile scores;
  Value factors;
  WarpProduct scoring, summing;
};

} // namespace

bool fitsAttentionKernel(AttentionOp op) { return !possibleTilings(op).empty(); }

void emitAttention(Block &block, AttentionOp op) { Attention(block, op).emit(); }

} // namespace kiln::cuda
