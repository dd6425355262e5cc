// A task multiplies a block of rows by a group of panels. The weights are taken in slabs that fit
// the cache: a group of shallow panels, or a share of a deep one. Each slab is prefetched while the
// one before is in use, so that weights stream from memory behind the arithmetic.

#include "passes/cpu/Tiles.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Enough tasks for threads to even out their loads.
constexpr int64_t kWantedTasks = 16;
/// A shorter task is not worth handing out. A step is one row of a panel against one tile.
constexpr int64_t kLeastSteps = 1024;

class Matmul {
public:
  Matmul(Task &task, PackedMatmulOp op)
      : task(task), emitter(task.emitter), op(op), lhs(shapeOf(op.getLhs())),
        rhs(shapeOf(op.getRhs())), kind{dtypeOf(op), dtypeOf(op.getRhs()), rhs[3].constantTerm()},
        tiling(lhs[1], task.target.tileRows(kind.width / task.target.lanes(kind.dtype))),
        panelRowBytes(kind.width * byteWidth(kind.panelType)),
        slabSteps(task.target.cacheBytes / 8 / (kind.width * byteWidth(kind.dtype))) {
    planSlabs();
    planTasks();
  }

  void emit() {
    Index at = task.spreadOver({lhs[0], blocks, groups});
    batch = at[0];
    firstPanel = at[2] * groupSize;
    panels =
        mod(rhs[1], groupSize) == 0 ? groupSize : emitter.name(min(rhs[1] - firstPanel, groupSize));
    firstTile = emitter.name(floorDiv(at[1] * tiling.count, blocks));
    tiles = blocks == 1 ? tiling.count
                        : emitter.name(floorDiv((at[1] + 1) * tiling.count, blocks) - firstTile);
    Size mostRows = ceilDiv(tiling.count, blocks) * tiling.tallest;
    rows = task.allocate(tiling.tallest * 8);
    runs = task.allocate(runsPerSlab * 8);
    // With one slab, a tile is finished before the next begins, so they share their memory.
    sums = task.allocate((slabs == 1 ? tiling.tallest : mostRows) * sumsPitch() *
                         byteWidth(kind.dtype));

    emitter.loop(slabs, [&](const Size &slab) { multiplySlab(slab); });
  }

private:
  int64_t sumsPitch() const { return groupSize * kind.width; }

  /// A slab is several whole runs, or an even share of a long one.
  void planSlabs() {
    const Size &run = lhs[3];
    kind.unroll = unrollFor(run);
    pieces = max(ceilDiv(run, slabSteps), 1);
    pieceLength = ceilDiv(ceilDiv(run, pieces), kind.unroll) * kind.unroll;
    runsPerSlab = max(min(floorDiv(slabSteps, max(run, 1)), lhs[2]), 1);
    runGroups = max(ceilDiv(lhs[2], runsPerSlab), 1);
    slabs = runGroups * pieces;
  }

  /// Weights that stay in cache can be used again cheaply, so the blocks are short and their rows
  /// stay in cache too. Other weights should be read as few times as possible.
  void planTasks() {
    auto guess = [](const Size &size) { return std::max<int64_t>(size.estimate(), 1); };
    int64_t depth = guess(rhs[2]);
    int64_t panelCount = guess(rhs[1]);
    bool staysInCache = panelCount * depth * panelRowBytes <= task.target.cacheBytes / 2;
    int64_t mostTiles = staysInCache ? std::max<int64_t>(8, kLeastSteps / depth / panelCount) : 48;
    blocks = ceilDiv(tiling.count, mostTiles);

    if (slabs == 1 && depth <= slabSteps && rhs[1].isConstant()) {
      int64_t forThreads = panelCount * guess(lhs[0] * blocks) / kWantedTasks;
      int64_t forWork = kLeastSteps / depth / std::min(guess(tiling.count), mostTiles);
      int64_t most = std::clamp<int64_t>(std::max(forThreads, forWork), 1, slabSteps / depth);
      groupSize = llvm::divideCeil(panelCount, llvm::divideCeil(panelCount, most));
    }
    groups = ceilDiv(rhs[1], groupSize);
    int64_t leastTiles = std::max<int64_t>(kLeastSteps / depth / groupSize, staysInCache ? 2 : 6);
    blocks = max(blocks, min(ceilDiv(kWantedTasks, max(lhs[0] * groups, 1)),
                             floorDiv(tiling.count, leastTiles)));
  }

  Size lhsOffset(const Index &index) { return traceViews(op.getLhs(), index).offset; }
  Value argument(Value tensor) {
    return task.arguments[cast<BlockArgument>(tensor).getArgNumber()];
  }

  void multiplySlab(const Size &slab) {
    Index part = delinearize(slab, {runGroups, pieces});
    Size firstRun = emitter.name(part[0] * runsPerSlab);
    Size firstStep = emitter.name(part[1] * pieceLength);
    TileOperands operands{.rows = rows, .runs = runs, .sumsPitch = sumsPitch()};
    operands.runCount = emitter.name(min(runsPerSlab, lhs[2] - part[0] * runsPerSlab));
    operands.runLength = emitter.name(max(min(pieceLength, lhs[3] - part[1] * pieceLength), 0));
    operands.accumulate = less(0, slab);
    emitter.loop(operands.runCount, [&](const Size &i) {
      Size run = emitter.name(firstRun + i, lhs[2]);
      Size offset = lhsOffset({0, 0, run, 0}) - lhsOffset({0, 0, 0, 0}) + firstStep;
      emitter.store(emitter.evaluate(offset), runs, i);
    });
    Size panelRow = (batch * rhs[1] + firstPanel) * rhs[2] + firstRun * lhs[3] + firstStep;
    Value weights = emitter.advance(argument(op.getRhs()), panelRow * panelRowBytes);

    // The next slab follows this one in memory. Each tile prefetches its share of it.
    Size steps = operands.runCount * operands.runLength;
    operands.upcomingStep = emitter.name(ceilDiv(panelRowBytes * kind.unroll, tiles));
    Size share = floorDiv(steps, kind.unroll) * operands.upcomingStep;
    emitter.loop(tiles, [&](const Size &tile) {
      Size start = emitter.name(tiling.start(firstTile + tile));
      Size height = emitter.name(tiling.start(firstTile + tile + 1) - start);
      locateRows(start, height);
      Size sumsRow = slabs == 1 ? 0 : tile * tiling.tallest;
      Value tileSums = emitter.advance(sums, sumsRow * sumsPitch() * byteWidth(kind.dtype));
      emitter.loop(panels, [&](const Size &panel) {
        operands.panel = emitter.advance(weights, panel * steps * panelRowBytes);
        operands.upcoming = emitter.advance(weights, panels * steps * panelRowBytes +
                                                         (tile * panels + panel) * share);
        operands.sums = emitter.advance(tileSums, panel * kind.width * byteWidth(kind.dtype));
        callTile(height, operands);
      });
      emitter.when(equal(slab, slabs - 1), [&] { finishRows(start, height, tileSums); });
    });
  }

  void forEachRow(const Size &start, const Size &height,
                  function_ref<void(const Size &, const Size &)> body) {
    emitter.loop(height, [&](const Size &i) { body(i, emitter.name(start + i, lhs[1])); });
  }

  void locateRows(const Size &start, const Size &height) {
    Value source = argument(traceViews(op.getLhs(), {0, 0, 0, 0}).tensor);
    forEachRow(start, height, [&](const Size &i, const Size &row) {
      Size offset = lhsOffset({batch, row, 0, 0});
      emitter.store(emitter.advance(source, offset * byteWidth(kind.dtype)), rows, i);
    });
  }

  void finishRows(const Size &start, const Size &height, Value tileSums) {
    Size columns = shapeOf(op).back();
    Size firstColumn = firstPanel * kind.width;
    Emitter::Span span(columns, firstColumn, min(columns - firstColumn, sumsPitch()));
    forEachRow(start, height, [&](const Size &i, const Size &row) {
      emitter.vectorLoop(span, task.target.lanes(kind.dtype), [&](auto &&column, auto &&lanes) {
        Value sum = task.arithmetic.load(kind.dtype, tileSums,
                                         i * sumsPitch() + column - firstColumn, lanes);
        Evaluator(task, lanes).storeResult({batch, row, column}, sum);
      });
    });
  }

  /// The fewer tiles share a slab, the more each must prefetch.
  void callTile(const Size &height, const TileOperands &operands) {
    int64_t lines = llvm::divideCeil(panelRowBytes * kind.unroll, kCacheLineBytes);
    auto callSharedBy = [&](int64_t sharers, ArrayRef<int64_t> heights) {
      kind.prefetches = llvm::divideCeil(lines, std::max<int64_t>(sharers, 1));
      task.tiles.call(emitter, kind, height, heights, operands);
    };
    SmallVector<int64_t> heights = tiling.heights();
    if (std::optional<int64_t> fewest = floorDiv(tiling.count, blocks).constant())
      return callSharedBy(*fewest, heights);
    // So many tiles are all nearly as tall as can be.
    constexpr int64_t kMany = 8;
    emitter.when(less(tiling.count, kMany), [&] { callSharedBy(1, heights); });
    emitter.when(lessOrEqual(kMany, tiling.count),
                 [&] { callSharedBy(kMany, ArrayRef(heights).take_back(2)); });
  }

  Task &task;
  Emitter &emitter;
  PackedMatmulOp op;
  Shape lhs;
  Shape rhs;
  TileKind kind;
  RowTiling tiling;
  int64_t panelRowBytes;
  int64_t slabSteps;

  Size pieces, pieceLength, runsPerSlab, runGroups, slabs;
  Size blocks, groups;
  int64_t groupSize = 1;

  // This task's.
  Size batch, firstPanel, panels, firstTile, tiles;
  Value rows, runs, sums;
};

} // namespace

void emitMatmul(Task &task, PackedMatmulOp op) { Matmul(task, op).emit(); }

} // namespace kiln::cpu
