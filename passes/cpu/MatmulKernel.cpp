// A task multiplies a block of rows by one panel. The panel is taken in slabs that fit the cache,
// and each slab is prefetched while the one before is in use, so that weights stream from memory
// behind the arithmetic.

#include "passes/cpu/Tiles.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Enough tasks for threads to even out their loads.
constexpr int64_t kWantedTasks = 4;

class Matmul {
public:
  Matmul(Task &task, PackedMatmulOp op)
      : task(task), emitter(task.emitter), op(op), lhs(shapeOf(op.getLhs())),
        rhs(shapeOf(op.getRhs())), kind{dtypeOf(op), dtypeOf(op.getRhs()), rhs[3].constantTerm()},
        tiling(lhs[1], task.target.tileRows(kind.width / task.target.lanes(kind.dtype))),
        panelRowBytes(kind.width * byteWidth(kind.panelType)) {
    planBlocks();
    planSlabs();
  }

  void emit() {
    Index at = task.spreadOver({lhs[0], blocks, rhs[1]});
    batch = at[0];
    panel = at[2];
    firstTile = named(floorDiv(at[1] * tiling.count, blocks));
    tiles = blocks == 1 ? tiling.count
                        : named(floorDiv((at[1] + 1) * tiling.count, blocks) - firstTile);
    Size mostRows = ceilDiv(tiling.count, blocks) * tiling.tallest;
    rows = task.allocate(tiling.tallest * 8);
    runs = task.allocate(runsPerSlab * 8);
    // With one slab, a tile is finished before the next begins, so they share their memory.
    sums = task.allocate((slabs == 1 ? tiling.tallest : mostRows) * kind.width *
                         byteWidth(kind.dtype));

    emitter.loop(slabs, [&](const Size &slab) { multiplySlab(slab); });
  }

private:
  /// Evaluates `size` once, and keeps later expressions short.
  Size named(const Size &size) {
    return size.isConstant() ? size : emitter.define(emitter.evaluate(size), INT64_MAX);
  }

  /// Weights that stay in cache can be used again cheaply, so the blocks are short and their rows
  /// stay in cache too. Other weights should be read as few times as possible.
  void planBlocks() {
    int64_t weightBytes = (rhs[1] * rhs[2] * panelRowBytes).estimate();
    int64_t mostTiles = weightBytes <= task.target.cacheBytes / 2 ? 8 : 48;
    Size forThreads = min(ceilDiv(kWantedTasks, lhs[0] * rhs[1]), ceilDiv(tiling.count, 2));
    blocks = max(ceilDiv(tiling.count, mostTiles), forThreads);
  }

  /// A slab is several whole runs, or an even share of a long one.
  void planSlabs() {
    int64_t mostSteps = task.target.cacheBytes / 8 / (kind.width * byteWidth(kind.dtype));
    const Size &run = lhs[3];
    kind.unroll = unrollFor(run);
    pieces = max(ceilDiv(run, mostSteps), 1);
    pieceLength = ceilDiv(ceilDiv(run, pieces), kind.unroll) * kind.unroll;
    runsPerSlab = max(min(floorDiv(mostSteps, max(run, 1)), lhs[2]), 1);
    runGroups = max(ceilDiv(lhs[2], runsPerSlab), 1);
    slabs = runGroups * pieces;
  }

  Size lhsOffset(const Index &index) { return traceViews(op.getLhs(), index).offset; }
  Value argument(Value tensor) {
    return task.arguments[cast<BlockArgument>(tensor).getArgNumber()];
  }

  void multiplySlab(const Size &slab) {
    Index part = delinearize(slab, {runGroups, pieces});
    Size firstRun = named(part[0] * runsPerSlab);
    Size firstStep = named(part[1] * pieceLength);
    TileOperands operands{.rows = rows, .runs = runs, .sumsPitch = kind.width};
    operands.runCount = named(min(runsPerSlab, lhs[2] - part[0] * runsPerSlab));
    operands.runLength = named(max(min(pieceLength, lhs[3] - part[1] * pieceLength), 0));
    operands.accumulate = less(0, slab);
    emitter.loop(operands.runCount, [&](const Size &i) {
      Size run = emitter.define(emitter.evaluate(firstRun + i), lhs[2]);
      Size offset = lhsOffset({0, 0, run, 0}) - lhsOffset({0, 0, 0, 0}) + firstStep;
      emitter.store(emitter.evaluate(offset), runs, i);
    });
    Size panelRow = (batch * rhs[1] + panel) * rhs[2] + firstRun * lhs[3] + firstStep;
    operands.panel = emitter.advance(argument(op.getRhs()), panelRow * panelRowBytes);

    // The next slab follows this one in memory. Each tile prefetches its share of it.
    Size steps = operands.runCount * operands.runLength;
    operands.upcomingStep = named(ceilDiv(panelRowBytes * kind.unroll, tiles));
    emitter.loop(tiles, [&](const Size &i) {
      Size share = floorDiv(steps, kind.unroll) * operands.upcomingStep;
      operands.upcoming = emitter.advance(operands.panel, steps * panelRowBytes + i * share);
      multiplyTile(i, operands, equal(slab, slabs - 1));
    });
  }

  void multiplyTile(const Size &tile, TileOperands operands, const Size &isLast) {
    Size start = named(tiling.start(firstTile + tile));
    Size height = named(tiling.start(firstTile + tile + 1) - start);
    auto rowAt = [&](const Size &i) { return emitter.define(emitter.evaluate(start + i), lhs[1]); };
    Value source = argument(traceViews(op.getLhs(), {0, 0, 0, 0}).tensor);
    emitter.loop(height, [&](const Size &i) {
      Size offset = lhsOffset({batch, rowAt(i), 0, 0});
      emitter.store(emitter.advance(source, offset * byteWidth(kind.dtype)), rows, i);
    });
    Size sumsRow = slabs == 1 ? 0 : tile * tiling.tallest;
    operands.sums = emitter.advance(sums, sumsRow * kind.width * byteWidth(kind.dtype));
    callTile(height, operands);

    Size columns = shapeOf(op).back();
    Size firstColumn = panel * kind.width;
    Emitter::Span span(columns, firstColumn, min(columns - firstColumn, kind.width));
    emitter.when(isLast, [&] {
      emitter.loop(height, [&](const Size &i) {
        Size row = rowAt(i);
        emitter.vectorLoop(span, task.target.lanes(kind.dtype), [&](auto &&column, auto &&lanes) {
          Value sum = task.arithmetic.load(kind.dtype, operands.sums,
                                           i * kind.width + column - firstColumn, lanes);
          Evaluator(task, lanes).storeResult({batch, row, column}, sum);
        });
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

  Size blocks;
  Size pieces, pieceLength, runsPerSlab, runGroups, slabs;

  // This task's.
  Size batch, panel, firstTile, tiles;
  Value rows, runs, sums;
};

} // namespace

void emitMatmul(Task &task, PackedMatmulOp op) { Matmul(task, op).emit(); }

} // namespace kiln::cpu
