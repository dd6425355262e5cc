// A task takes one head and a block of queries. It packs the head's keys and values into panels,
// then carries a tile of queries at a time through the scores, the softmax and the weighted sum, so
// that the scores never leave the first-level cache.

#include "passes/cpu/Tiles.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Enough queries to repay packing the keys and values.
constexpr int64_t kTilesPerTask = 32;

/// Turns `n` vectors of `n` lanes from rows into columns, by `log2(n)` perfect shuffles.
Emitter::Values transpose(Emitter &emitter, Emitter::Values vectors) {
  int64_t n = std::ssize(vectors);
  for (int64_t done = 1; done < n; done *= 2) {
    Emitter::Values next;
    for (int64_t i = 0; i < n; ++i) {
      auto mask = llvm::map_to_vector(
          llvm::seq(n), [&](int64_t lane) { return i % 2 * n / 2 + lane / 2 + lane % 2 * n; });
      next.push_back(
          vector::ShuffleOp::create(emitter, vectors[i / 2], vectors[i / 2 + n / 2], mask));
    }
    vectors = next;
  }
  return vectors;
}

/// A matrix in scratch memory, as panels of `width` columns.
struct Panels {
  Value memory;
  int64_t width;
  Size count;
  /// The rows that the products use, and the rows allocated.
  Size depth;
  Size pitch;
};

class Attention {
public:
  Attention(Task &task, AttentionOp op)
      : task(task), emitter(task.emitter), arithmetic(task.arithmetic), op(op), dtype(dtypeOf(op)),
        lanes(task.target.lanes(dtype)), queries(shapeOf(op).end()[-2]),
        depth(shapeOf(op.getKey()).back()), length(shapeOf(op.getKey()).end()[-2]),
        features(shapeOf(op).back()), keys(allocatePanels(depth, length)),
        values(allocatePanels(length, features)),
        tiling(queries, task.target.tileRows(std::max(keys.width, values.width) / lanes)) {}

  void emit() {
    Size blocks = ceilDiv(tiling.count, kTilesPerTask);
    Index at = task.spreadOver(appended(leading(shapeOf(op), 2), blocks));
    head = leading(at);
    queryRows = allocateRows(depth);
    scores = allocateRows(keys.count * keys.width);
    results = allocateRows(values.count * values.width);
    factors = allocateRows(1);
    addresses = task.allocate(tiling.tallest * 8);
    runs = task.allocate(8);
    emitter.store(emitter.integer(0), runs, 0);

    packKeys();
    packValues();
    Size firstTile = floorDiv(at.back() * tiling.count, blocks);
    emitter.loop(floorDiv((at.back() + 1) * tiling.count, blocks) - firstTile, [&](const Size &i) {
      Size start = emitter.name(tiling.start(firstTile + i), queries);
      Size height = tiling.start(firstTile + i + 1) - start;
      attend(start, emitter.name(height, tiling.tallest + 1));
    });
  }

private:
  struct Rows {
    Value memory;
    Size pitch;
  };

  Panels allocatePanels(const Size &rows, const Size &columns) {
    int64_t width = task.target.panelWidth(columns, dtype);
    Size count = ceilDiv(columns, width);
    Size pitch = ceilDiv(rows, lanes) * lanes;
    return {task.allocate(count * pitch * width * byteWidth(dtype)), width, count, rows, pitch};
  }

  Rows allocateRows(const Size &pitch) {
    return {task.allocate(pitch * tiling.tallest * byteWidth(dtype)), pitch};
  }

  Value rowOf(const Rows &rows, const Size &i) {
    return emitter.advance(rows.memory, i * rows.pitch * byteWidth(dtype));
  }

  /// Stores a whole vector, whose first lane is at `column`.
  void storeInPanel(const Panels &panels, const Size &row, const Size &column, Value vector) {
    Size offset = (floorDiv(column, panels.width) * panels.pitch + row) * panels.width +
                  mod(column, panels.width);
    arithmetic.store(dtype, vector, panels.memory, Size::symbol("#at"), {lanes, "#at", offset});
  }

  /// The padding repeats the last key. Its scores are never read.
  void packKeys() {
    emitter.loop(keys.count * (keys.width / lanes), [&](const Size &group) {
      auto rows = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return emitter.name(min(group * lanes + i, length - 1), length);
      });
      emitter.vectorLoop(depth, lanes, [&](const Size &column, const Lanes &part) {
        Evaluator evaluator(task, part);
        Emitter::Values block = llvm::map_to_vector(rows, [&](const Size &row) {
          return emitter.splat(evaluator.at(op.getKey(), appended(head, {row, column})), lanes);
        });
        for (auto [i, vector] : llvm::enumerate(transpose(emitter, block)))
          storeInPanel(keys, part.start + i, group * lanes, vector);
      });
    });
  }

  void packValues() {
    emitter.loop(length, [&](const Size &row) {
      // Stale memory in the padding could hold subnormal numbers, which are slow to multiply.
      Size used = ceilDiv(features, lanes);
      emitter.loop(values.count * (values.width / lanes) - used, [&](const Size &i) {
        storeInPanel(values, row, (used + i) * lanes, emitter.zero(arithmetic.registerType(dtype)));
      });
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        Value vector = Evaluator(task, part).at(op.getValue(), appended(head, {row, column}));
        storeInPanel(values, row, part.start, vector);
      });
    });
  }

  void multiply(const Rows &left, const Panels &right, const Rows &product, const Size &height) {
    for (int64_t i = 0; i < tiling.tallest; ++i)
      emitter.store(rowOf(left, i), addresses, i);
    TileKind kind{dtype, dtype, right.width};
    kind.unroll = unrollFor(right.depth);
    emitter.loop(right.count, [&](const Size &panel) {
      Size columnBytes = panel * right.width * byteWidth(dtype);
      Value memory = emitter.advance(right.memory, columnBytes * right.pitch);
      task.tiles.call(emitter, kind, height, tiling.heights(),
                      {addresses, runs, 1, right.depth, memory,
                       emitter.advance(product.memory, columnBytes), product.pitch, 0, memory, 0});
    });
  }

  void attend(const Size &start, const Size &height) {
    auto forEachQuery = [&](function_ref<void(const Size &, const Index &)> body) {
      emitter.loop(height, [&](const Size &i) {
        body(i, appended(head, emitter.name(start + i, queries)));
      });
    };
    forEachQuery([&](const Size &i, const Index &query) {
      emitter.vectorLoop(depth, lanes, [&](const Size &column, const Lanes &part) {
        Value vector = Evaluator(task, part).at(op.getQuery(), appended(query, column));
        arithmetic.store(dtype, vector, rowOf(queryRows, i), column, part);
      });
    });
    multiply(queryRows, keys, scores, height);
    forEachQuery([&](const Size &i, const Index &query) { weigh(i, query); });
    multiply(scores, values, results, height);
    forEachQuery([&](const Size &i, const Index &query) {
      Number factor = arithmetic.number(arithmetic.load(dtype, factors.memory, i));
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        Number sum = arithmetic.number(arithmetic.load(dtype, rowOf(results, i), column, part));
        Evaluator(task, part).storeResult(appended(query, column), sum * factor);
      });
    });
  }

  void weigh(const Size &i, const Index &query) {
    Value row = rowOf(scores, i);
    auto score = [&](const Size &key, const Lanes &part) -> Value {
      Number scaled = arithmetic.number(arithmetic.load(dtype, row, key, part)) *
                      op.getScale().convertToDouble();
      if (!op.getBias())
        return scaled;
      return scaled +
             arithmetic.number(Evaluator(task, part).at(op.getBias(), appended(query, key)));
    };
    Value factor = exponentiateRow(task, row, length, dtype, op.getSafe(), score);
    arithmetic.store(dtype, factor, factors.memory, i);
  }

  Task &task;
  Emitter &emitter;
  Arithmetic &arithmetic;
  AttentionOp op;
  DType dtype;
  int64_t lanes;
  Size queries, depth, length, features;
  Panels keys, values;
  RowTiling tiling;

  Index head;
  Rows queryRows, scores, results, factors;
  Value addresses, runs;
};

} // namespace

void emitAttention(Task &task, AttentionOp op) { Attention(task, op).emit(); }

} // namespace kiln::cpu
