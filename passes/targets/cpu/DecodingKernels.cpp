// Attention in parts. A task takes the queries of all the heads that share some keys, and a part of
// the keys that those can see. It reads each key and value once, where it lies.

#include "passes/graph/Views.h"
#include "passes/targets/common/Approximations.h"
#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Row.h"
#include "passes/targets/cpu/Shuffles.h"
#include "passes/targets/cpu/VisibleKeys.h"

#include <numeric>

using namespace mlir;

namespace kiln::cpu {
namespace {

using enum DType;
using Values = Emitter::Values;

/// The keys, or the vectors of a value, that each query is multiplied by at a time.
constexpr int64_t kTogether = AttendInPartsOp::kLeastLanes;

class Part {
public:
  explicit Part(Task &task)
      : task(task), emitter(task.emitter), arithmetic(task.arithmetic),
        op(task.kernel.anchorAs<AttendInPartsOp>()), shape(shapeOf(op)),
        group(static_cast<int64_t>(op.getGroup())), queries(shape.end()[-3].constantTerm()),
        rows(group * queries), depth(shapeOf(op.getKey()).back().constantTerm()),
        features(shapeOf(op.getValue()).back().constantTerm()),
        length(shapeOf(op.getKey()).end()[-2]), parts(shape.end()[-2]),
        tallest((task.target.getVectorRegisters() - kTogether) / kTogether),
        pitch(ceilDiv(ceilDiv(length, max(parts, 1)), kTogether) * kTogether),
        queryRows(task.allocate(rows * depth * byteWidth(F32))),
        scores(task.allocate(rows * pitch * byteWidth(F32))) {}

  void emit() {
    Shape grid = leading(shape, 3);
    grid.back() = floorDiv(grid.back(), group);
    head = task.spreadOver(appended(grid, parts));
    part = head.pop_back_val();
    head.back() *= group;
    findKeys();
    forEachRow([&](const Size &row) {
      emitter.vectorLoop(Size(depth), widthOf(depth), [&](const Size &column, const Lanes &lanes) {
        Value vector =
            ElementEmitter(task, lanes).at(op.getQuery(), appended(queryAt(row), column));
        arithmetic.store(F32, vector, queryRows, row * depth + column, lanes);
      });
    });
    emitter.loop(ceilDiv(count, kTogether), [&](const Size &step) {
      forEachTile([&](int64_t top, int64_t height) { score(step * kTogether, top, height); });
    });
    forEachRow([&](const Size &row) { weigh(row); });
    forEachTile([&](int64_t top, int64_t height) {
      int64_t vectors = features / widthOf(features);
      emitter.loop(vectors / kTogether,
                   [&](const Size &i) { sum(top, height, i * kTogether, kTogether); });
      if (int64_t rest = vectors % kTogether)
        sum(top, height, vectors - rest, rest);
    });
  }

private:
  int64_t widthOf(int64_t extent) const { return std::gcd(extent, task.target.lanes(F32)); }

  Index queryAt(const Size &row) const {
    Index index = head;
    index.back() += floorDiv(row, queries);
    return appended(index, mod(row, queries));
  }

  void forEachRow(function_ref<void(const Size &)> body) { emitter.loop(rows, body); }

  /// Cuts the rows evenly into tiles whose sums fit the registers.
  void forEachTile(function_ref<void(int64_t top, int64_t height)> body) const {
    int64_t tiles = llvm::divideCeilSigned(rows, tallest);
    for (int64_t tile : llvm::seq(tiles))
      body(tile * rows / tiles, (tile + 1) * rows / tiles - tile * rows / tiles);
  }

  void findKeys() {
    KeyRange visible{0, length};
    if (Value bias = op.getBias())
      visible = visibleKeys(task, bias, mayVaryAlong(bias, rankOf(bias) - 3) ? rows : queries,
                            [&](const Size &row) { return queryAt(row); });
    Size total = visible.end - visible.begin;
    first = emitter.name(visible.begin + floorDiv(part * total, parts));
    count = emitter.name(visible.begin + floorDiv((part + 1) * total, parts) - first);
  }

  Number vectorOf(Value tensor, const Size &key, const Size &number) {
    Size extent = shapeOf(tensor).back();
    int64_t width = widthOf(extent.constantTerm());
    ElementEmitter elements(task, {width, "#column", number * width});
    return arithmetic.number(emitter.splat(
        elements.at(tensor, appended(head, {key, Size::index("#column", extent)})), width));
  }

  Number load(Value memory, const Size &start, int64_t width) {
    Run run = runFrom(start, width);
    return arithmetic.number(arithmetic.load(F32, memory, run.position, run.lanes));
  }

  Values zeros(int64_t number, int64_t width) {
    return Values(number, emitter.zero(Emitter::withLanes(emitter.getF32Type(), width)));
  }

  /// Beyond the last key, it scores that one again.
  void score(const Size &firstKey, int64_t top, int64_t height) {
    int64_t width = widthOf(depth);
    auto keys = llvm::map_to_vector(llvm::seq(kTogether), [&](int64_t i) {
      return emitter.name(first + min(firstKey + i, count - 1), length);
    });
    Values sums = emitter.loop(
        depth / width, zeros(height * kTogether, width), [&](const Size &step, Values next) {
          for (auto [i, key] : llvm::enumerate(keys)) {
            Number vector = vectorOf(op.getKey(), key, step);
            for (int64_t row : llvm::seq(height)) {
              Value &own = next[row * kTogether + i];
              own = load(queryRows, (top + row) * depth + step * width, width)
                        .mulAdd(vector, arithmetic.number(own));
            }
          }
          return next;
        });
    for (int64_t row : llvm::seq(height)) {
      Run run = runFrom((top + row) * pitch + firstKey, kTogether);
      emitter.store(foldEach(emitter, Values(ArrayRef(sums).slice(row * kTogether, kTogether)),
                             std::plus<Number>()),
                    scores, run.position, run.lanes);
    }
  }

  void storeResult(Value value, const Size &row, const Size &column) {
    Run run =
        runFrom(linearize(appended(queryAt(row), {part, column}), shape), Emitter::widthOf(value));
    emitter.store(value, task.results[0], run.position, run.lanes);
  }

  void weigh(const Size &number) {
    Value memory = emitter.advance(scores, number * pitch * byteWidth(F32));
    Row row(task, memory, count, F32, task.target.lanes(F32),
            [&](const Size &key, const Lanes &lanes) -> Value {
              return rows::score<Number>(
                  op, arithmetic.number(arithmetic.load(F32, memory, key, lanes)), [&] {
                    ElementEmitter elements(task,
                                            {lanes.width, "#key", first + lanes.start, lanes.mask});
                    return arithmetic.number(elements.at(
                        op.getBias(), appended(queryAt(number), Size::index("#key", length))));
                  });
            });
    Number largest = row.combine(Combiner::Max, std::identity()), base = rows::baseOf(largest);
    row.update([&](const Number &x) { return row.expOfNegative(x - base); });
    storeResult(largest, number, features);
    storeResult(row.combine(Combiner::Sum, std::identity()), number, features + 1);
  }

  void sum(int64_t top, int64_t height, const Size &firstVector, int64_t vectors) {
    int64_t width = widthOf(features);
    Values sums =
        emitter.loop(count, zeros(height * vectors, width), [&](const Size &i, Values next) {
          Size key = emitter.name(first + i, length);
          for (int64_t column : llvm::seq(vectors)) {
            Number vector = vectorOf(op.getValue(), key, firstVector + column);
            for (int64_t row : llvm::seq(height)) {
              Value &own = next[row * vectors + column];
              own = load(scores, (top + row) * pitch + i, 1).mulAdd(vector, arithmetic.number(own));
            }
          }
          return next;
        });
    for (auto [i, value] : llvm::enumerate(sums))
      storeResult(value, top + i / vectors, (firstVector + i % vectors) * width);
  }

  Task &task;
  Emitter &emitter;
  Arithmetic &arithmetic;
  AttendInPartsOp op;
  Shape shape;
  int64_t group, queries, rows, depth, features;
  Size length, parts;
  int64_t tallest;
  Size pitch;
  Value queryRows, scores;

  /// The first head of the group.
  Index head;
  Size part, first, count;
};

void joinParts(Task &task) {
  auto op = task.kernel.anchorAs<JoinPartsOp>();
  Emitter &emitter = task.emitter;
  Arithmetic &arithmetic = task.arithmetic;
  Shape shape = shapeOf(op);
  Size parts = shapeOf(op.getInput()).end()[-2], features = shape.back();
  Value factors = task.allocate(parts * byteWidth(F32));
  task.forEach(leading(shape), parts * features, [&](const Index &query) {
    auto read = [&](const Size &part, const Size &column, const Lanes &lanes = {}) {
      return arithmetic.number(
          ElementEmitter(task, lanes).at(op.getInput(), appended(query, {part, column})));
    };
    auto overParts = [&](Value start, function_ref<Value(const Size &, const Number &)> step) {
      return arithmetic.number(emitter.loop(parts, start, [&](const Size &part, ValueRange soFar) {
        return Values{step(part, arithmetic.number(soFar[0]))};
      })[0]);
    };
    Value zero = emitter.zero(emitter.getF32Type());
    Number base = rows::baseOf(
        overParts(arithmetic.identity(Combiner::Max, F32), [&](auto &&part, auto &&soFar) {
          return arithmetic.apply(Function::Max, F32, {soFar, read(part, features)});
        }));
    Number total = overParts(zero, [&](const Size &part, const Number &soFar) {
      Number factor = approximateExpOfNegative(read(part, features) - base);
      emitter.store(factor, factors, part);
      return factor.mulAdd(read(part, features + 1), soFar);
    });
    Number normalizer = rows::normalizer(total, arithmetic.number(emitter.holds(op.getSafe())));
    emitter.vectorLoop(features, task.lanes(), [&](const Size &column, const Lanes &lanes) {
      Number sum = overParts(emitter.splat(zero, lanes.width), [&](auto &&part, auto &&soFar) {
        return arithmetic.number(arithmetic.load(F32, factors, part))
            .mulAdd(read(part, column, lanes), soFar);
      });
      ElementEmitter(task, lanes).storeResults(appended(query, column), sum * normalizer);
    });
  });
}

Candidates widestVectors(const Kernel &, TargetAttr target) {
  return {{VectorsAttr::get(target.getContext(), target.lanes(F32)), priceOf(0)}};
}

} // namespace

const KernelKind kAttendInParts{widestVectors, [](Task &task) { Part(task).emit(); }};
const KernelKind kJoinParts{lastDimensionSchedules, joinParts};

} // namespace kiln::cpu
