// A task takes one head and some tiles of queries, and goes through the keys that those can see in
// blocks that fit the second-level cache. It packs a block's keys and values into panels, then
// carries a tile at a time through the scores, an online softmax and the weighted sum, so that the
// scores never leave the first-level cache.

#include "passes/graph/Views.h"
#include "passes/targets/common/Approximations.h"
#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Shuffles.h"
#include "passes/targets/cpu/Tiles.h"
#include "passes/targets/cpu/VisibleKeys.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;

namespace kiln::cpu {
namespace {

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  // Enough queries to repay packing the keys and values, and few enough for more threads.
  constexpr int64_t kManyTiles = 32, kFewTiles = 2;
  auto op = kernel.anchorAs<AttentionOp>();
  Size queries = shapeOf(op).end()[-2], features = shapeOf(op).back();
  Size length = shapeOf(op.getKey()).end()[-2], depth = shapeOf(op.getKey()).back();
  // The kernel packs its own panels, in whole vectors of columns.
  DType operands = dtypeOf(op.getKey());
  auto usable = llvm::filter_to_vector(
      microkernelsFor(operands, operands, dtypeOf(op), target), [&](auto *each) {
        return each->sumsPerVector() == target.lanes(dtypeOf(op)) &&
               mod(depth, each->stride()) == 0;
      });
  Candidates candidates;
  for (const Microkernel *keys : usable)
    for (const Microkernel *values : usable) {
      if (keys->product.group != values->product.group)
        continue;
      double cycles = cyclesPerRow(*keys, length, depth) + cyclesPerRow(*values, features, length);
      // The taller tile is cut down to the other's height, and then loads more for its work.
      if (keys->rows != values->rows)
        cycles *= 1.03;
      auto add = [&](int64_t tiles, double price) {
        candidates.push_back(
            {AttentionAttr::get(target.getContext(), keys->name(), values->name(), tiles),
             priceOf(price)});
      };
      add(kManyTiles, cycles);
      // Long sequences have enough tasks anyway.
      Size tasks = product(leading(shapeOf(op)));
      if (lessOrEqual(4 * kManyTiles * keys->rows, queries) == 1)
        add(2 * kManyTiles,
            (tasks.estimate(1) >= 2 * kManyTiles * keys->rows * kWantedTasks ? 0.97 : 1.1) *
                cycles);
      if (less(kFewTiles * std::min(keys->rows, values->rows), queries) != 0)
        add(kFewTiles, 1.25 * cycles);
    }
  return candidates;
}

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
    progress = task.allocate(kept * int64_t{kFields} * kRowLanes * byteWidth(dtype));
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
    kind.unroll = unrollFor(part.depth, *right.microkernel);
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
    if (hasBlocks) {
      note(tile, kLargest, emitter.real(-INFINITY, real));
      note(tile, kTotal, emitter.zero(real));
    }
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
    Number givesZeros = arithmetic.number(emitter.holds(op.getSafe() ? 1 : equal(length, 0)));
    note(tile, kFactor, rows::normalizer(noted(tile, kTotal), givesZeros));
    forEachQuery(tile, [&](const Size &i, const Index &query) {
      Number factor = noted(tile, kFactor, i);
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        Value sum = arithmetic.load(dtype, rowOf(results, tile.kept + i), column, part);
        ElementEmitter(task, part)
            .storeResults(appended(query, column), arithmetic.number(sum) * factor);
      });
    });
  }

  /// Goes through `count` keys for all the rows of a tile at once, so that their long chains of
  /// steps overlap. `step` gives a row's next vector, and `combine` joins those of each row.
  Number sweep(const Size &count, Combiner combiner, ArrayRef<Size> members,
               function_ref<Number(size_t member, const Size &first, Value mask)> step,
               function_ref<void(const Size &row, const Size &first, Number)> keep) {
    auto combine = [&](const Number &a, const Number &b) {
      // This maximum skips NaN, which takes one instruction and not four.
      return combiner == Combiner::Sum ? a + b : (a < b).select(b, a);
    };
    auto pass = [&](const Size &first, Value mask, Emitter::Values soFar) {
      // A row may be a member twice, so all are read before any is written.
      auto next = llvm::map_to_vector(llvm::seq(members.size()),
                                      [&](size_t i) { return step(i, first, mask); });
      for (auto [row, x, own] : llvm::zip_equal(members, next, soFar)) {
        keep(row, first, x);
        own = combine(arithmetic.number(own), x);
      }
      return soFar;
    };
    Size whole = floorDiv(count, lanes), rest = mod(count, lanes);
    Emitter::Values parts(members.size(),
                          emitter.splat(arithmetic.identity(combiner, dtype), lanes));
    // The first sweep fills the last vector up with keys that have no weight.
    parts = emitter.loop(
        combiner == Combiner::Sum ? ceilDiv(count, lanes) : whole, parts,
        [&](const Size &i, ValueRange soFar) { return pass(i * lanes, nullptr, soFar); });
    parts = emitter.loop(
        combiner == Combiner::Sum ? 0 : less(0, rest), parts, [&](const Size &, ValueRange soFar) {
          return pass(whole * lanes, emitter.holds(less(Emitter::laneNumber(lanes), rest)), soFar);
        });
    parts.resize(kRowLanes, parts.back());
    return arithmetic.number(foldEach(emitter, parts, combine));
  }

  Number loadScores(const Size &row, const Size &first) {
    Run run = runFrom(first, lanes);
    return arithmetic.number(arithmetic.load(dtype, rowOf(scores, row), run.position, run.lanes));
  }

  void storeScores(const Size &row, const Size &first, Number x) {
    Run run = runFrom(first, lanes);
    arithmetic.store(dtype, x, rowOf(scores, row), run.position, run.lanes);
  }

  /// Ties of halves may round up, and NaN need not be kept, since the row's total has it.
  void storeWeights(const Size &row, const Size &first, Number x) {
    if (group == 1)
      return storeScores(row, first, x);
    Run run = runFrom(first, lanes);
    emitter.store(
        ((x.bits() + 0x8000) >> 16).convert<arith::TruncIOp>(arithmetic.memoryType(operandType)),
        rowOf(weights, row), run.position, run.lanes);
  }

  Number expOfNegative(const Number &x) {
    return dtype == DType::F32
               ? approximateExpOfNegative(x)
               : arithmetic.number(arithmetic.apply(Function::Exp, dtype, Value(x)));
  }

  /// Turns the scores of `count` keys from `start` on into weights.
  void weigh(const Tile &tile, const Size &start, const Size &count) {
    SmallVector<int64_t> heights = tiling.heights();
    auto members = llvm::map_to_vector(llvm::seq(heights.back()), [&](int64_t i) {
      return i < heights.front() ? Size(i) : emitter.name(min(i, tile.height - 1), tiling.tallest);
    });
    auto at = llvm::map_to_vector(members, [&](const Size &i) { return queryIn(tile, i); });
    auto score = [&](size_t i, const Size &first, Value mask) {
      Number x = rows::score<Number>(op, loadScores(members[i], first), [&] {
        ElementEmitter elements(task, {lanes, "#key", start + first, mask});
        return arithmetic.number(
            elements.at(op.getBias(), appended(at[i], Size::index("#key", length))));
      });
      return mask ? arithmetic.number(mask).select(x, x.like(-INFINITY)) : x;
    };
    Number largest =
        sweep(count, Combiner::Max, members, score, std::bind_front(&Attention::storeScores, this));
    Number earlier = hasBlocks ? noted(tile, kLargest) : largest;
    largest = (largest < earlier).select(earlier, largest);
    Number base = rows::baseOf(largest);
    note(tile, kFactor, base);
    auto weight = [&](size_t i, const Size &first, Value) {
      return expOfNegative(loadScores(members[i], first) - noted(tile, kFactor, members[i]));
    };
    Number total = sweep(count, Combiner::Sum, members, weight,
                         std::bind_front(&Attention::storeWeights, this));
    if (lanes < unit)
      emitter.loop(tile.height, [&](const Size &i) {
        Run rest = runFrom(count, unit);
        emitter.store(emitter.zero(arithmetic.memoryType(operandType)), rowOf(weights, i),
                      rest.position, rest.lanes);
      });
    if (hasBlocks) {
      Number factor = expOfNegative(earlier - base);
      total = noted(tile, kTotal).mulAdd(factor, total);
      note(tile, kLargest, largest);
      note(tile, kFactor, factor);
      emitter.loop(tile.height, [&](const Size &i) {
        Number own = noted(tile, kFactor, i);
        scaleResults(tile.kept + i, [&](const Number &sum) { return sum * own; });
      });
    }
    note(tile, kTotal, total);
  }

  /// What is noted of a tile's queries, each in a lane: the largest score so far, the total weight,
  /// and whatever its row is about to be scaled or shifted by.
  enum Field : uint8_t { kLargest, kTotal, kFactor, kFields };
  static constexpr int64_t kRowLanes = 8;

  Size placeOf(const Tile &tile, Field field) const {
    return ((hasBlocks ? tile.number * int64_t{kFields} : 0) + int64_t{field}) * kRowLanes;
  }

  void note(const Tile &tile, Field field, Value value) {
    Run run = runFrom(placeOf(tile, field), kRowLanes);
    emitter.store(value, progress, run.position, run.lanes);
  }

  Number noted(const Tile &tile, Field field) {
    Run run = runFrom(placeOf(tile, field), kRowLanes);
    return arithmetic.number(arithmetic.load(dtype, progress, run.position, run.lanes));
  }

  Number noted(const Tile &tile, Field field, const Size &row) {
    return arithmetic.number(arithmetic.load(dtype, progress, placeOf(tile, field) + row));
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
  Value progress, addresses, runs, ranges;
};

} // namespace

const KernelKind kAttention{listSchedules, [](Task &task) { Attention(task).emit(); }};

} // namespace kiln::cpu
