// A task multiplies a block of rows by a group of panels. The weights are taken in slabs that fit
// the cache: a group of shallow panels, or a share of a deep one. Each slab is prefetched while the
// one before is in use, so that weights stream from memory behind the arithmetic. A slab of nibbles
// is first expanded in scratch memory.

#include "passes/graph/Views.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Nibbles.h"
#include "passes/targets/cpu/Tiles.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

class Matmul {
public:
  explicit Matmul(Task &task)
      : task(task), emitter(task.emitter), op(task.kernel.anchorAs<exec::RowMatmulOp>()),
        schedule(task.kernel.scheduleAs<MatmulAttr>()),
        microkernel(microkernelNamed(schedule.getMicrokernel(), task.target)), dtype(dtypeOf(op)),
        lhs(shapeOf(op.getLhs())), depth(lhs[2] * lhs[3]), packing(task.target.packing(schedule)),
        width(std::max(packing.getColumns(), microkernel.columns)),
        panelCount(ceilDiv(shapeOf(op).back(), width)), groupSize(schedule.getPanels()),
        kind{.microkernel = &microkernel,
             .lhsType = dtypeOf(op.getLhs()),
             .panelType = dtypeOf(op.getRhs()),
             .panelColumns = packing.getColumns(),
             .panelDepth = packing.getDepth(),
             .panelPitch =
                 width > packing.getColumns() ? depth.constantTerm() * packing.getColumns() : 0,
             .unroll = schedule.getUnroll()},
        stride(kind.unroll * microkernel.stride()), firstRow(task.band ? task.band->first : 0),
        tiling(task.band ? task.band->count : lhs[1], microkernel.rows),
        panelRowBytes(packing.getColumns() * byteWidth(kind.panelType)) {
    cutIntoSlabs();
    cutIntoTasks();
  }

  void emit() {
    Size mostTiles =
        task.band ? ceilDiv(task.band->most, tiling.tallest) : ceilDiv(tiling.count, blocks);
    rows = task.allocate(tiling.tallest * 8);
    runs = task.allocate(runsPerSlab * 8);
    // With one slab, a tile is finished before the next begins, so they share their memory.
    sums = task.allocate((slabs == 1 ? 1 : mostTiles) * tiling.tallest * sumsPitch() *
                         byteWidth(dtype));
    if (op.expansion())
      expanded = task.allocate(groupSize * runsPerSlab * pieceLength * panelRowBytes);

    Shape grid{lhs[0], blocks, groups};
    if (!task.band)
      return multiplyBlock(task.spreadOver(grid));
    emitter.loop(product(grid), [&](const Size &i) {
      multiplyBlock(emitter.nameEach(delinearize(i, grid), grid));
    });
  }

private:
  int64_t sumsPitch() const { return groupSize * width; }

  /// A strip is as wide as a tile.
  int64_t stripsPerPanel() const { return width / microkernel.columns; }
  int64_t stripRowBytes() const { return panelRowBytes / stripsPerPanel(); }
  /// Narrower panels than the tile are taken so many at a time, and count as one.
  int64_t joined() const { return width / packing.getColumns(); }
  Size storedPanels() { return ceilDiv(shapeOf(op).back(), packing.getColumns()); }

  void multiplyBlock(const Index &at) {
    batch = at[0];
    firstPanel = at[2] * groupSize;
    panels = mod(panelCount, groupSize) == 0
                 ? groupSize
                 : emitter.name(min(panelCount - firstPanel, groupSize));
    strips = panels * stripsPerPanel();
    if (stripsPerPanel() > 1 && mod(shapeOf(op).back(), width) != 0)
      strips = emitter.name(min(strips, ceilDiv(shapeOf(op).back(), microkernel.columns) -
                                            firstPanel * stripsPerPanel()));
    firstTile = emitter.name(floorDiv(at[1] * tiling.count, blocks));
    tiles = blocks == 1 ? tiling.count
                        : emitter.name(floorDiv((at[1] + 1) * tiling.count, blocks) - firstTile);
    emitter.loop(slabs, [&](const Size &slab) { multiplySlab(slab); });
  }

  /// A slab is several whole runs, or an even share of a long one.
  void cutIntoSlabs() {
    const Size &run = lhs[3];
    pieces = max(ceilDiv(run, schedule.getDepthBlock()), 1);
    int64_t unit = op.expansion() ? ExpandNibblesOp::kBlock : stride;
    pieceLength = ceilDiv(ceilDiv(run, pieces), unit) * unit;
    runsPerSlab = max(min(floorDiv(schedule.getDepthBlock(), max(run, 1)), lhs[2]), 1);
    runGroups = max(ceilDiv(lhs[2], runsPerSlab), 1);
    slabs = runGroups * pieces;
  }

  void cutIntoTasks() {
    groups = ceilDiv(panelCount, groupSize);
    if (task.band)
      return;
    blocks = max(ceilDiv(tiling.count, schedule.getMostTiles()),
                 min(ceilDiv(kWantedTasks, max(lhs[0] * groups, 1)),
                     floorDiv(tiling.count, schedule.getLeastTiles())));
    if (schedule.getHalvedFrom() > 0)
      blocks += mod(blocks, 2) * lessOrEqual(schedule.getHalvedFrom(), lhs[1]);
  }

  Size lhsOffset(const Index &index) { return traceViews(op.getLhs(), index).offset; }

  Size resultOffset(const Index &index) const { return task.kernel.results[0].offsetOf(index); }

  /// Whether tiles can go straight into the result, since they are whole and nothing follows.
  bool storesDirectly() {
    return task.kernel.computed() == SmallVector<Value>{op} && !task.kernel.isTied() &&
           resultOffset({0, 0, 1}) == 1 &&
           mod(shapeOf(op).back(), std::min(packing.getColumns(), microkernel.columns)) == 0;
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
    Size done = firstRun * lhs[3] + firstStep;
    Size panelRow = (batch * storedPanels() + firstPanel * joined()) * depth + done;
    Size steps = operands.runCount * operands.runLength;
    Value weights = locateSlab(panelRow, panels * steps);

    // The next slab follows this one in memory. Each tile prefetches its share of it. A lone tile
    // reads each weight once, and looks only far enough ahead to cover the wait.
    constexpr int64_t kLookAhead = 4096;
    Size toNext = joined() == 1
                      ? panels * steps
                      : select(equal(slab, slabs - 1), panels * joined() * depth - done, steps);
    Size ahead = select(equal(tiling.count, 1), kLookAhead, toNext * panelRowBytes);
    operands.upcomingStep = emitter.name(ceilDiv(stripRowBytes() * stride, tiles));
    Size share = floorDiv(steps, stride) * operands.upcomingStep;
    emitter.loop(tiles, [&](const Size &tile) {
      Size start = emitter.name(firstRow + tiling.start(firstTile + tile));
      Size height = mod(tiling.rows, tiling.tallest) == 0
                        ? tiling.tallest
                        : emitter.name(firstRow + tiling.start(firstTile + tile + 1) - start);
      locateRows(start, height);
      Size sumsRow = slabs == 1 ? 0 : tile * tiling.tallest;
      Value tileSums = emitter.advance(sums, sumsRow * sumsPitch() * byteWidth(dtype));
      if (storesDirectly()) {
        operands.sumsPitch = resultOffset({0, 1, 0});
        tileSums = emitter.advance(
            task.results[0], resultOffset({batch, start, firstPanel * width}) * byteWidth(dtype));
      }
      emitter.loop(strips, [&](const Size &strip) {
        Size offset = joined() > 1
                          ? strip * joined() * depth * panelRowBytes
                          : floorDiv(strip, stripsPerPanel()) * steps * panelRowBytes +
                                mod(strip, stripsPerPanel()) * stripRowBytes() * kind.panelDepth;
        Size shares = joined() > 1 ? offset + tile * share : (tile * strips + strip) * share;
        operands.panel = emitter.advance(weights, offset);
        operands.upcoming = emitter.advance(weights, ahead + shares);
        operands.sums = emitter.advance(tileSums, strip * microkernel.columns * byteWidth(dtype));
        callStrip(firstPanel + strip, height, operands);
      });
      if (!storesDirectly())
        emitter.when(equal(slab, slabs - 1), [&] { finishRows(start, height, tileSums); });
    });
  }

  /// The memory of `count` rows of panels, from row `first` on.
  Value locateSlab(const Size &first, const Size &count) {
    Value stored = task.memoryOf(skipViews(op.storedRhs().get()));
    if (!expanded)
      return emitter.advance(stored, first * panelRowBytes);
    expandPanels(emitter, packing, microkernel.lanes,
                 emitter.advance(stored, ExpandNibblesOp::storedLength(first) * panelRowBytes),
                 expanded, floorDiv(count, ExpandNibblesOp::kBlock));
    return expanded;
  }

  void forEachRow(const Size &start, const Size &height,
                  function_ref<void(const Size &, const Size &)> body) {
    emitter.loop(height, [&](const Size &i) { body(i, emitter.name(start + i, lhs[1])); });
  }

  void locateRows(const Size &start, const Size &height) {
    Value source = task.memoryOf(skipViews(op.getLhs()));
    forEachRow(start, height, [&](const Size &i, const Size &row) {
      Size offset = lhsOffset({batch, row, 0, 0});
      emitter.store(emitter.advance(source, offset * byteWidth(kind.lhsType)), rows, i);
    });
  }

  bool hasLongEpilogue() const {
    // Finding a bad index takes vectors whose width is a power of two.
    return op->getBlock()->getOps<GatherOp>().empty() &&
           llvm::any_of(op->getBlock()->getOps<MapOp>(), [](MapOp map) {
             using enum Function;
             return dtypeOf(map) == DType::F32 &&
                    llvm::is_contained({Exp, Sigmoid, Tanh, Erf}, map.getFunction());
           });
  }

  void finishRows(const Size &start, const Size &height, Value tileSums) {
    Size columns = shapeOf(op).back();
    Size firstColumn = firstPanel * width;
    Emitter::Span span(columns, firstColumn, min(columns - firstColumn, sumsPitch()));
    // The long chains of a function's steps then overlap.
    int64_t together = hasLongEpilogue() ? microkernel.columns : microkernel.sumsPerVector();
    forEachRow(start, height, [&](const Size &i, const Size &row) {
      emitter.vectorLoop(span, together, [&](auto &&column, auto &&lanes) {
        Value sum =
            task.arithmetic.load(dtype, tileSums, i * sumsPitch() + column - firstColumn, lanes);
        ElementEmitter(task, lanes).storeResults({batch, row, column}, sum);
      });
    });
  }

  void callStrip(const Size &number, const Size &height, const TileOperands &operands) {
    int64_t left = mod(storedPanels(), joined()).constantTerm();
    Size isShort = left == 0 ? 0 : equal(number, panelCount - 1);
    kind.columns = left * packing.getColumns();
    emitter.when(isShort, [&] { callTile(height, operands); });
    kind.columns = microkernel.columns;
    emitter.when(1 - isShort, [&] { callTile(height, operands); });
  }

  /// The fewer tiles share a slab, the more each must prefetch.
  void callTile(const Size &height, const TileOperands &operands) {
    int64_t lines = llvm::divideCeil(stripRowBytes() * stride, kCacheLineBytes);
    auto callSharedBy = [&](int64_t sharers, ArrayRef<int64_t> heights) {
      kind.prefetches = llvm::divideCeil(lines, std::max<int64_t>(sharers, 1));
      task.tiles.call(emitter, kind, height, heights, operands);
    };
    SmallVector<int64_t> heights = tiling.heights();
    if (expanded || task.band)
      return task.tiles.call(emitter, kind, height, heights, operands);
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
  exec::RowMatmulOp op;
  MatmulAttr schedule;
  const Microkernel &microkernel;
  DType dtype;
  Shape lhs;
  Size depth;
  exec::PackingAttr packing;
  int64_t width;
  Size panelCount;
  int64_t groupSize;
  TileKind kind;
  /// The depth that one iteration of a tile takes.
  int64_t stride;
  Size firstRow;
  RowTiling tiling;
  int64_t panelRowBytes;

  Size pieces, pieceLength, runsPerSlab, runGroups, slabs;
  Size blocks = 1, groups;

  // This task's.
  Size batch, firstPanel, panels, strips, firstTile, tiles;
  Value rows, runs, sums;
  /// Null unless the weights are nibbles.
  Value expanded;
};

} // namespace

const KernelKind kMatmul{matmulSchedules, [](Task &task) { Matmul(task).emit(); }};

} // namespace kiln::cpu
