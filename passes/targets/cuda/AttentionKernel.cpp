// A block takes some queries of one head, and goes through the keys a tile at a time with an online
// softmax, so that the scores never leave shared memory. The values are copied while the scores
// are multiplied, and the next keys while the values are.

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/WarpProduct.h"

#include <cmath>

using namespace mlir;

namespace kiln::cuda {
namespace {

constexpr int64_t kWarps = 4;
/// The scores of a row that one thread weighs in each tile.
constexpr int64_t kScoresPerThread = 4;
/// The registers that a thread can spare for the weighted sums.
constexpr int64_t kMostSumBytes = 256;

/// A schedule, with the op's sizes padded to what its products take.
struct HeadTiling {
  HeadTiling(AttentionOp op, int64_t queries, int64_t keys, int64_t warpsDown)
      : queries(queries), keys(keys), warpsDown(warpsDown), dtype(dtypeOf(op.getQuery())),
        depth(llvm::alignTo(shapeOf(op.getQuery()).back().constantTerm(),
                            2 * kVectorBytes / byteWidth(dtype))),
        features(llvm::alignTo(shapeOf(op).back().constantTerm(), 16 * kWarps / warpsDown)) {}
  HeadTiling(AttentionOp op, AttentionAttr schedule)
      : HeadTiling(op, schedule.getQueries(), schedule.getKeys(), schedule.getWarpsDown()) {}

  bool fitsBlock() const {
    int64_t bytes = OperandTile::bytesFor(dtype, queries + keys, depth) +
                    OperandTile::bytesFor(dtype, keys, features) +
                    OperandTile::bytesFor(dtype, queries, keys) +
                    SumTile::bytesFor(DType::F32, queries + 1, keys);
    int64_t sumBytes = queries * features * byteWidth(DType::F32) / (kWarps * kWarpSize);
    return bytes <= kMostSharedBytes && sumBytes <= kMostSumBytes;
  }

  int64_t queries, keys, warpsDown;
  DType dtype;
  int64_t depth, features;
};

SmallVector<HeadTiling> possibleTilings(AttentionOp op) {
  auto isFixed = [](Value tensor) { return shapeOf(tensor).back().constant().value_or(0) > 0; };
  if (!isFixed(op.getQuery()) || !isFixed(op) || dtypeOf(op) != DType::F32)
    return {};
  SmallVector<HeadTiling> tilings{
      {op, 64, 64, 2}, {op, 32, 64, 2}, {op, 16, 64, 1}, {op, 32, 32, 2}};
  llvm::erase_if(tilings, std::not_fn(&HeadTiling::fitsBlock));
  return tilings;
}

/// The more queries share a tile of keys the better, as long as the blocks occupy the GPU. Short
/// tiles of keys are the last resort.
Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<AttentionOp>();
  Shape shape = shapeOf(op);
  Candidates candidates;
  for (const HeadTiling &tiling : possibleTilings(op)) {
    int64_t blocks =
        product(leading(shape, 2)).estimate(4) * (shape.end()[-2].estimate() / tiling.queries);
    auto queries = static_cast<double>(tiling.queries);
    candidates.push_back(
        {AttentionAttr::get(target.getContext(), tiling.queries, tiling.keys, tiling.warpsDown),
         priceOf(tiling.keys < 64                     ? INFINITY
                 : blocks >= target.multiprocessors() ? 1 / queries
                                                      : queries)});
  }
  return candidates;
}

class Attention {
public:
  explicit Attention(ThreadBlock &block)
      : block(block), emitter(block.emitter), op(block.kernel.anchorAs<AttentionOp>()),
        dtype(dtypeOf(op.getQuery())), tiling(op, block.kernel.scheduleAs<AttentionAttr>()),
        queryCount(shapeOf(op).end()[-2]), keyCount(shapeOf(op.getKey()).end()[-2]),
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
      return ElementEmitter(block, run.lanes)
          .at(op.getBias(), appended(head, {query, run.position}));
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
    Number score = rows::score<Number>(
        op, block.number(scores.load(row, member * kScoresPerThread, kScoresPerThread)),
        [&] { return block.number(biasAt(row, floorDiv(firstKey, kScoresPerThread) + member)); });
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

  ThreadBlock &block;
  Emitter &emitter;
  AttentionOp op;
  DType dtype;
  HeadTiling tiling;
  Size queryCount, keyCount;
  Index head;
  Size firstQuery;
  int64_t threadsPerRow;
  OperandTile queries, keys, values, weights;
  SumTile scores;
  Value factors;
  WarpProduct scoring, summing;
};

void emit(ThreadBlock &block) { Attention(block).emit(); }

} // namespace

bool fitsAttentionKernel(AttentionOp op) { return !possibleTilings(op).empty(); }

const KernelKind kAttention{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
