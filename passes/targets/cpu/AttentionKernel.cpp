// A task takes one head and some tiles of queries, and goes through the keys that those can see in
// blocks that fit the second-level cache. It packs a block's keys and values into panels, then
// carries a tile at a time through the scores, an online softmax and the weighted sum, so that the
// scores never leave the first-level cache.

#include "passes/graph/Views.h"
#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Shuffles.h"
#include "passes/targets/cpu/TileSoftmax.h"
#include "passes/targets/cpu/Tiles.h"
#include "passes/targets/cpu/VisibleKeys.h"

#include <numeric>

using namespace mlir;

namespace kiln::cpu {
namespace {

/// A matrix in scratch memory, as panels of `width` columns. Where the microkernel takes pairs of
/// halves, a pair is moved about as one `f32`, and two rows of the matrix are one here.
struct Panels {
  Value memory;
  const Microkernel *microkernel;
  int64_t width;
  Size count;
  /// The rows allocated.
  Size pitch;
};

/// The weighted sum takes so many steps at a time, and so gets that many keys, some with no weight.
constexpr int64_t kUnrolledKeys = 4;

class Attention {
public:
  explicit Attention(Task &task)
      : task(task), emitter(task.emitter), arithmetic(task.arithmetic),
        op(task.kernel.anchorAs<AttentionOp>()), schedule(task.kernel.scheduleAs<AttentionAttr>()),
        dtype(dtypeOf(op)), lanes(task.target.lanes(dtype)), queries(shapeOf(op).end()[-2]),
        depth(shapeOf(op.getKey()).back()), length(shapeOf(op.getKey()).end()[-2]),
        features(shapeOf(op).back()), longestBlock(min(length, keysInCache())),
        hasBlocks(longestBlock != length),
        keys(allocatePanels(schedule.getKeys(), depth, longestBlock)),
        values(allocatePanels(schedule.getValues(), longestBlock + 2 * kUnrolledKeys, features)),
        tiling(queries, std::min(keys.microkernel->rows, values.microkernel->rows)),
        operandType(keys.microkernel->product.left), group(keys.microkernel->product.group),
        unit(kUnrolledKeys * group) {}

  void emit() {
    Size shares = ceilDiv(tiling.count, schedule.getTiles());
    Index at = task.spreadOver(appended(leading(shapeOf(op), 2), shares));
    head = leading(at);
    firstTile = emitter.name(floorDiv(at.back() * tiling.count, shares));
    tiles = emitter.name(floorDiv((at.back() + 1) * tiling.count, shares) - firstTile);
    // With one block, a tile is finished before the next begins, so they share their memory.
    int64_t kept = hasBlocks ? schedule.getTiles() : 1;
    queryRows = allocateRows(floorDiv(depth, group), kept);
    scores = allocateRows(keys.count * keys.width + std::max(unit, lanes));
    weights = group == 1 ? scores : allocateRows(floorDiv(scores.pitch, group));
    results = allocateRows(values.count * values.width, kept);
    notes = task.allocate(kept * TileSoftmax::bytesFor(dtype));
    addresses = task.allocate(tiling.tallest * 8);
    runs = task.allocate(8);
    emitter.store(emitter.integer(0), runs, 0);

    KeyRange visible = findVisibleKeys();
    Size count = visible.end - visible.begin;
    Size blocks = hasBlocks ? emitter.name(max(ceilDiv(count, keysInCache()), 1)) : 1;
    Size each = hasBlocks ? emitter.name(ceilDiv(count, blocks * lanes) * lanes) : count;
    emitter.loop(blocks, [&](const Size &number) {
      firstKey = visible.begin + number * each;
      keyCount = count;
      if (hasBlocks) {
        firstKey = emitter.name(firstKey);
        keyCount = emitter.name(max(min(each, count - number * each), 0));
      }
      packKeys();
      packValues();
      emitter.loop(tiles, [&](const Size &i) {
        Tile tile = tileAt(i);
        emitter.when(equal(number, 0), [&] { begin(tile); });
        attend(tile);
        emitter.when(equal(number, blocks - 1), [&] { finish(tile); });
      });
    });
  }

private:
  struct Rows {
    Value memory;
    Size pitch;
  };

  struct Tile {
    Size number, start, height;
    /// Its first row in the memory that lasts from block to block.
    Size kept;
  };

  int64_t keysInCache() const {
    int64_t bytes = std::max<int64_t>((depth + features).estimate(), 1) * byteWidth(dtype);
    return std::max<int64_t>(task.target.getCacheBytes() / 2 / bytes / 64, 1) * 64;
  }

  bool skipsKeys() { return op.getBias() && less(length, 8 * lanes) != 1; }

  Panels allocatePanels(StringRef microkernelName, const Size &rows, const Size &columns) {
    const Microkernel &microkernel = microkernelNamed(microkernelName, task.target);
    int64_t width = microkernel.columns;
    Size count = ceilDiv(columns, width);
    Size pitch = ceilDiv(ceilDiv(rows, microkernel.stride()), lanes) * lanes;
    return {task.allocate(count * pitch * width * byteWidth(dtype)), &microkernel, width, count,
            pitch};
  }

  Rows allocateRows(const Size &pitch, int64_t forTiles = 1) {
    return {task.allocate(pitch * forTiles * tiling.tallest * byteWidth(dtype)), pitch};
  }

  Value rowOf(const Rows &rows, const Size &i) {
    return emitter.advance(rows.memory, i * rows.pitch * byteWidth(dtype));
  }

  Rows from(const Rows &rows, const Size &first) { return {rowOf(rows, first), rows.pitch}; }

  Tile tileAt(const Size &number) {
    Size start = emitter.name(tiling.start(firstTile + number), queries);
    Size height = emitter.name(tiling.start(firstTile + number + 1) - start, tiling.tallest + 1);
    return {number, start, height, hasBlocks ? number * tiling.tallest : 0};
  }

  Index queryIn(const Tile &tile, const Size &i) {
    return appended(head, emitter.name(tile.start + i, queries));
  }

  void forEachQuery(const Tile &tile, function_ref<void(const Size &, const Index &)> body) {
    emitter.loop(tile.height, [&](const Size &i) { body(i, queryIn(tile, i)); });
  }

  /// Notes those of each tile, and gives those of them all.
  KeyRange findVisibleKeys() {
    if (!skipsKeys())
      return {0, length};
    ranges = task.allocate(schedule.getTiles() * 16);
    bool differs = mayVaryAlong(op.getBias(), rankOf(op) - 2);
    Emitter::Values none{emitter.evaluate(length), emitter.integer(0)};
    Emitter::Values all = emitter.loop(tiles, none, [&](const Size &number, ValueRange soFar) {
      Tile tile = tileAt(number);
      KeyRange own = visibleKeys(task, op.getBias(), differs ? tile.height : 1,
                                 [&](const Size &i) { return queryIn(tile, i); });
      emitter.store(emitter.evaluate(own.begin), ranges, 2 * number);
      emitter.store(emitter.evaluate(own.end), ranges, 2 * number + 1);
      return Emitter::Values{emitter.evaluate(min(own.begin, emitter.define(soFar[0], length + 1))),
                             emitter.evaluate(max(own.end, emitter.define(soFar[1], length + 1)))};
    });
    return {emitter.define(all[0], length + 1), emitter.define(all[1], length + 1)};
  }

  /// Those of the block that the tile can see, counted from its first. They start with a panel.
  KeyRange keysOf(const Tile &tile) {
    if (!skipsKeys())
      return {0, keyCount};
    auto bound = [&](int64_t which) {
      Value key = emitter.load(emitter.getI64Type(), ranges, 2 * tile.number + which);
      return max(min(emitter.define(key, length + 1) - firstKey, keyCount), 0);
    };
    Size first = emitter.name(bound(0)), end = emitter.name(bound(1));
    int64_t step = std::lcm(keys.width, unit);
    Size begin = emitter.name(floorDiv(first, step)) * step;
    return {begin, emitter.name(begin + less(first, end) * (end - begin))};
  }

  /// Stores a whole vector, whose first lane is at `column`.
  void storeInPanel(const Panels &panels, const Size &row, const Size &column, Value vector) {
    Size offset = (floorDiv(column, panels.width) * panels.pitch + row) * panels.width +
                  mod(column, panels.width);
    Run run = runFrom(offset, lanes);
    arithmetic.store(dtype, vector, panels.memory, run.position, run.lanes);
  }

  /// The padding repeats the last key. Its scores are never read.
  void packKeys() {
    emitter.loop(ceilDiv(keyCount, keys.width) * (keys.width / lanes), [&](const Size &vector) {
      auto rows = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return emitter.name(firstKey + min(vector * lanes + i, keyCount - 1), length);
      });
      emitter.vectorLoop(depth, lanes * group, [&](const Size &column, const Lanes &part) {
        ElementEmitter elements(task, part);
        Emitter::Values block = llvm::map_to_vector(rows, [&](const Size &row) {
          Value key = elements.at(op.getKey(), appended(head, {row, column}));
          return emitter.reinterpret(
              emitter.splat(arithmetic.toMemory(key, operandType), part.width),
              arithmetic.registerType(dtype));
        });
        for (auto [i, ofKeys] : llvm::enumerate(transpose(emitter, block)))
          storeInPanel(keys, floorDiv(part.start, group) + i, vector * lanes, ofKeys);
      });
    });
  }

  /// Row `row` of the values' panels. Half of the last may be another key's, which has no weight.
  Value valuesAt(const Size &row, const Size &column, const Lanes &part) {
    ElementEmitter elements(task, part);
    auto ofKey = [&](const Size &key) {
      return elements.at(op.getValue(),
                         appended(head, {emitter.name(firstKey + key, length), column}));
    };
    Value first = ofKey(row * group);
    if (group == 1)
      return first;
    Value second = emitter.choose(emitter.holds(less(row * group + 1, keyCount)),
                                  ofKey(min(row * group + 1, keyCount - 1)),
                                  emitter.zero(emitter.getF32Type()));
    // A `bf16` is the high half of its `f32`.
    Number low = (arithmetic.number(first).bits() >> 16) & 0xffff;
    return (low | arithmetic.number(second).bits()).asFloat32();
  }

  /// Stale memory in the padding could hold NaN, or subnormal numbers, which are slow to multiply.
  void packValues() {
    Size used = ceilDiv(features, lanes), rows = ceilDiv(keyCount, group);
    auto clear = [&](const Size &row, const Size &first) {
      emitter.loop(values.count * (values.width / lanes) - first, [&](const Size &i) {
        storeInPanel(values, row, (first + i) * lanes,
                     emitter.zero(arithmetic.registerType(dtype)));
      });
    };
    emitter.loop(rows, [&](const Size &row) {
      clear(row, used);
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        storeInPanel(values, row, part.start, valuesAt(row, column, part));
      });
    });
    emitter.loop(ceilDiv(keyCount, unit) * kUnrolledKeys - rows,
                 [&](const Size &i) { clear(rows + i, 0); });
  }

  /// Part of a matrix in panels.
  struct Part {
    Size firstPanel, panels, firstRow, depth;
  };

  void multiply(const Rows &left, const Panels &right, const Part &part, const Rows &product,
                const Size &height, bool accumulates) {
    for (int64_t i = 0; i < tiling.tallest; ++i)
      emitter.store(rowOf(left, i), addresses, i);
    TileKind kind{right.microkernel, operandType, operandType};
    kind.unroll = unrollFor(part.depth, *right.microkernel, kind.panelDepth);
    int64_t rowBytes = right.width * byteWidth(dtype);
    emitter.loop(part.panels, [&](const Size &panel) {
      Value memory = emitter.advance(
          right.memory, ((part.firstPanel + panel) * right.pitch + part.firstRow) * rowBytes);
      task.tiles.call(emitter, kind, height, tiling.heights(),
                      {addresses, runs, 1, part.depth, memory,
                       emitter.advance(product.memory, panel * rowBytes), product.pitch,
                       int64_t{accumulates}, memory, 0});
    });
  }

  void scaleResults(const Size &row, function_ref<Value(const Number &)> scale) {
    emitter.vectorLoop(results.pitch, lanes, [&](const Size &column, const Lanes &part) {
      Value sum = arithmetic.load(dtype, rowOf(results, row), column, part);
      arithmetic.store(dtype, scale(arithmetic.number(sum)), rowOf(results, row), column, part);
    });
  }

  void begin(const Tile &tile) {
    Type real = arithmetic.registerType(dtype);
    forEachQuery(tile, [&](const Size &i, const Index &query) {
      emitter.vectorLoop(depth, lanes, [&](const Size &column, const Lanes &part) {
        Value vector = ElementEmitter(task, part).at(op.getQuery(), appended(query, column));
        arithmetic.store(operandType, vector, rowOf(queryRows, tile.kept + i), column, part);
      });
      if (hasBlocks)
        scaleResults(tile.kept + i, [&](const Number &) { return emitter.zero(real); });
    });
    softmaxOf(tile).begin();
  }

  void attend(const Tile &tile) {
    KeyRange range = keysOf(tile);
    Size count = range.end - range.begin;
    emitter.when(hasBlocks ? less(0, count) : 1, [&] {
      multiply(from(queryRows, tile.kept), keys,
               {floorDiv(range.begin, keys.width), ceilDiv(count, keys.width), 0, depth}, scores,
               tile.height, false);
      weigh(tile, firstKey + range.begin, count);
      multiply(weights, values,
               {0, values.count, floorDiv(range.begin, group), ceilDiv(count, unit) * unit},
               from(results, tile.kept), tile.height, hasBlocks);
    });
  }

  void finish(const Tile &tile) {
    TileSoftmax softmax = softmaxOf(tile);
    softmax.finish(op.getSafe() ? 1 : equal(length, 0));
    forEachQuery(tile, [&](const Size &i, const Index &query) {
      Number factor = softmax.factorOf(i);
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        Value sum = arithmetic.load(dtype, rowOf(results, tile.kept + i), column, part);
        ElementEmitter(task, part)
            .storeResults(appended(query, column), arithmetic.number(sum) * factor);
      });
    });
  }

  /// Turns the scores of `count` keys from `start` on into weights.
  void weigh(const Tile &tile, const Size &start, const Size &count) {
    SmallVector<int64_t> heights = tiling.heights();
    SmallVector<TileSoftmax::Row> members;
    SmallVector<Index> at;
    for (int64_t i : llvm::seq(heights.back())) {
      Size row = i < heights.front() ? i : emitter.name(min(i, tile.height - 1), tiling.tallest);
      members.push_back({rowOf(scores, row), rowOf(weights, row)});
      at.push_back(appended(queryIn(tile, row), Size::index("#key", length)));
    }
    TileSoftmax softmax = softmaxOf(tile);
    softmax.weigh(members, count, [&](size_t i, const Size &first, Value mask, const Number &dot) {
      return rows::score<Number>(op, dot, [&] {
        ElementEmitter elements(task, {lanes, "#key", start + first, mask});
        return arithmetic.number(elements.at(op.getBias(), at[i]));
      });
    });
    emitter.loop(tile.height, [&](const Size &i) {
      if (Run rest = runFrom(count, unit); lanes < unit)
        emitter.store(emitter.zero(arithmetic.memoryType(operandType)), rowOf(weights, i),
                      rest.position, rest.lanes);
      if (hasBlocks)
        scaleResults(tile.kept + i,
                     [factor = softmax.factorOf(i)](const Number &sum) { return sum * factor; });
    });
  }

  TileSoftmax softmaxOf(const Tile &tile) {
    Value own =
        emitter.advance(notes, (hasBlocks ? tile.number : 0) * TileSoftmax::bytesFor(dtype));
    return {task, dtype, operandType, hasBlocks, own};
  }

  Task &task;
  Emitter &emitter;
  Arithmetic &arithmetic;
  AttentionOp op;
  AttentionAttr schedule;
  DType dtype;
  int64_t lanes;
  Size queries, depth, length, features, longestBlock;
  bool hasBlocks;
  Panels keys, values;
  RowTiling tiling;
  /// What both microkernels take.
  DType operandType;
  int64_t group, unit;

  // This task's, and its present block's.
  Index head;
  Size firstTile, tiles, firstKey, keyCount;
  Rows queryRows, scores, weights, results;
  Value notes, addresses, runs, ranges;
};

} // namespace

const KernelKind kAttention{attentionSchedules, [](Task &task) { Attention(task).emit(); }};

} // namespace kiln::cpu
