// A task takes one head and a block of queries. It packs the head's keys and values into panels,
// then carries a tile of queries at a time through the scores, the softmax and the weighted sum, so
// that the scores never leave the first-level cache.

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Row.h"
#include "passes/targets/cpu/Tiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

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
      auto add = [&](int64_t tiles, double price) {
        candidates.push_back(
            {AttentionAttr::get(target.getContext(), keys->name(), values->name(), tiles),
             priceOf(price)});
      };
      add(kManyTiles, cycles);
      if (less(kFewTiles * std::min(keys->rows, values->rows), queries) != 0)
        add(kFewTiles, 1.25 * cycles);
    }
  return candidates;
}

/// Turns `n` vectors of `n` lanes from rows into columns, by `log2(n)` perfect shuffles.
Emitter::Values transpose(Emitter &emitter, Emitter::Values vectors) {
  int64_t n = std::ssize(vectors);
  for (int64_t done = 1; done < n; done *= 2) {
    Emitter::Values next;
    for (int64_t i = 0; i < n; ++i)
      next.push_back(emitter.shuffle(vectors[i / 2], vectors[i / 2 + n / 2], n, [&](int64_t lane) {
        return i % 2 * n / 2 + lane / 2 + lane % 2 * n;
      }));
    vectors = next;
  }
  return vectors;
}

/// A matrix in scratch memory, as panels of `width` columns. Where the microkernel takes pairs of
/// halves, a pair is moved about as one `f32`, and two rows of the matrix are one here.
struct Panels {
  Value memory;
  const Microkernel *microkernel;
  int64_t width;
  Size count;
  /// The matrix's rows, in whole groups, and the rows allocated.
  Size depth;
  Size pitch;
};

class Attention {
public:
  explicit Attention(Task &task)
      : task(task), emitter(task.emitter), arithmetic(task.arithmetic),
        op(task.kernel.anchorAs<AttentionOp>()), schedule(task.kernel.scheduleAs<AttentionAttr>()),
        dtype(dtypeOf(op)), lanes(task.target.lanes(dtype)), queries(shapeOf(op).end()[-2]),
        depth(shapeOf(op.getKey()).back()), length(shapeOf(op.getKey()).end()[-2]),
        features(shapeOf(op).back()), keys(allocatePanels(schedule.getKeys(), depth, length)),
        values(allocatePanels(schedule.getValues(), length, features)),
        tiling(queries, std::min(keys.microkernel->rows, values.microkernel->rows)),
        operandType(keys.microkernel->product.left), group(keys.microkernel->product.group) {}

  void emit() {
    Size blocks = ceilDiv(tiling.count, schedule.getTiles());
    Index at = task.spreadOver(appended(leading(shapeOf(op), 2), blocks));
    head = leading(at);
    queryRows = allocateRows(floorDiv(depth, group));
    scores = allocateRows(keys.count * keys.width);
    weights = group == 1 ? scores : allocateRows(floorDiv(scores.pitch, group));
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

  Panels allocatePanels(StringRef microkernelName, const Size &rows, const Size &columns) {
    const Microkernel &microkernel = microkernelNamed(microkernelName, task.target);
    int64_t width = microkernel.columns;
    Size count = ceilDiv(columns, width);
    Size groups = ceilDiv(rows, microkernel.stride());
    Size pitch = ceilDiv(groups, lanes) * lanes;
    return {task.allocate(count * pitch * width * byteWidth(dtype)),
            &microkernel,
            width,
            count,
            groups * microkernel.stride(),
            pitch};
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
    Run run = runFrom(offset, lanes);
    arithmetic.store(dtype, vector, panels.memory, run.position, run.lanes);
  }

  /// The padding repeats the last key. Its scores are never read.
  void packKeys() {
    emitter.loop(keys.count * (keys.width / lanes), [&](const Size &vector) {
      auto rows = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return emitter.name(min(vector * lanes + i, length - 1), length);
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

  /// Row `row` of the values' panels.
  Value valuesAt(const Size &row, const Size &column, const Lanes &part) {
    ElementEmitter elements(task, part);
    Value first = elements.at(op.getValue(), appended(head, {row * group, column}));
    if (group == 1)
      return first;
    // A `bf16` is the high half of its `f32`.
    Value second = elements.atOrZero(op.getValue(), appended(head, {row * group + 1, column}));
    Number low = (arithmetic.number(first).bits() >> 16) & 0xffff;
    return (low | arithmetic.number(second).bits()).asFloat32();
  }

  void packValues() {
    emitter.loop(ceilDiv(length, group), [&](const Size &row) {
      // Stale memory in the padding could hold subnormal numbers, which are slow to multiply.
      Size used = ceilDiv(features, lanes);
      emitter.loop(values.count * (values.width / lanes) - used, [&](const Size &i) {
        storeInPanel(values, row, (used + i) * lanes, emitter.zero(arithmetic.registerType(dtype)));
      });
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        storeInPanel(values, row, part.start, valuesAt(row, column, part));
      });
    });
  }

  void multiply(const Rows &left, const Panels &right, const Rows &product, const Size &height) {
    for (int64_t i = 0; i < tiling.tallest; ++i)
      emitter.store(rowOf(left, i), addresses, i);
    TileKind kind{right.microkernel, operandType, operandType};
    kind.unroll = unrollFor(right.depth, *right.microkernel);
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
        Value vector = ElementEmitter(task, part).at(op.getQuery(), appended(query, column));
        arithmetic.store(operandType, vector, rowOf(queryRows, i), column, part);
      });
    });
    multiply(queryRows, keys, scores, height);
    forEachQuery([&](const Size &i, const Index &query) { weigh(i, query); });
    multiply(weights, values, results, height);
    forEachQuery([&](const Size &i, const Index &query) {
      Number factor = arithmetic.number(arithmetic.load(dtype, factors.memory, i));
      emitter.vectorLoop(features, lanes, [&](const Size &column, const Lanes &part) {
        Number sum = arithmetic.number(arithmetic.load(dtype, rowOf(results, i), column, part));
        ElementEmitter(task, part).storeResults(appended(query, column), sum * factor);
      });
    });
  }

  void weigh(const Size &i, const Index &query) {
    Value memory = rowOf(scores, i);
    Row row(task, memory, length, dtype, lanes, [&](const Size &key, const Lanes &part) -> Value {
      Number product = arithmetic.number(arithmetic.load(dtype, memory, key, part));
      return rows::score<Number>(op, product, [&] {
        return arithmetic.number(ElementEmitter(task, part).at(op.getBias(), appended(query, key)));
      });
    });
    arithmetic.store(dtype, rows::exponentiate(row, op.getSafe()), factors.memory, i);
    if (group > 1)
      narrowWeights(memory, rowOf(weights, i));
  }

  /// Ties may round up, and NaN need not be kept, since the row's factor has it.
  void narrowWeights(Value from, Value to) {
    Type bits = arithmetic.memoryType(operandType);
    emitter.vectorLoop(length, lanes, [&](const Size &key, const Lanes &part) {
      Number weight = arithmetic.number(arithmetic.load(dtype, from, key, part));
      emitter.store(((weight.bits() + 0x8000) >> 16).convert<arith::TruncIOp>(bits), to, key, part);
    });
    emitter.when(mod(length, group), [&] { emitter.store(emitter.zero(bits), to, length); });
  }

  Task &task;
  Emitter &emitter;
  Arithmetic &arithmetic;
  AttentionOp op;
  AttentionAttr schedule;
  DType dtype;
  int64_t lanes;
  Size queries, depth, length, features;
  Panels keys, values;
  RowTiling tiling;
  /// What both microkernels take.
  DType operandType;
  int64_t group;

  Index head;
  Rows queryRows, scores, weights, results, factors;
  Value addresses, runs;
};

} // namespace

const KernelKind kAttention{listSchedules, [](Task &task) { Attention(task).emit(); }};

} // namespace kiln::cpu
