// Sorting a row, and selecting from one.

#include "passes/targets/cpu/KernelKinds.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Sorts positions by the keys that they point at.
class MergeSort {
public:
  MergeSort(Task &task, DType dtype, const Size &length, bool descending)
      : keys(task.allocate(length * byteWidth(dtype))), emitter(task.emitter),
        arithmetic(task.arithmetic), dtype(dtype), length(length), descending(descending),
        buffers{task.allocate(length * 8), task.allocate(length * 8)} {}

  /// Gives the memory that holds the sorted positions.
  Value run() {
    emitter.loop(length, [&](const Size &i) { emitter.store(emitter.evaluate(i), buffers[0], i); });
    Number last = arithmetic.number(emitter.evaluate(max(length - 1, 0)));
    Size rounds = emitter.define(last.like(64) - last.apply<math::CountLeadingZerosOp>(), 65);
    return emitter.loop(rounds, buffers, [&](const Size &round, ValueRange memory) {
      Value doubled = last.like(1) << arithmetic.number(emitter.evaluate(round));
      Size run = emitter.define(doubled, length + 2);
      emitter.loop(ceilDiv(length, 2 * run), [&](const Size &pair) {
        Size start = 2 * run * pair;
        merge(memory[0], memory[1], start, min(start + run, length), min(start + 2 * run, length));
      });
      return Emitter::Values{memory[1], memory[0]};
    })[0];
  }

  Value keys;

private:
  void merge(Value from, Value to, const Size &start, const Size &middle, const Size &end) {
    Emitter::Values heads{emitter.evaluate(start), emitter.evaluate(middle)};
    emitter.loop(end - start, heads, [&](const Size &i, ValueRange next) {
      Number left = arithmetic.number(next[0]);
      Number right = arithmetic.number(next[1]);
      auto positionAt = [&](Value head) {
        Size clamped = min(emitter.define(head, length + 1), end - 1);
        return emitter.load(emitter.getI64Type(), from, clamped);
      };
      auto keyOf = [&](Value position) {
        return arithmetic.load(dtype, keys, emitter.define(position, length));
      };
      Value a = positionAt(left);
      Value b = positionAt(right);
      Number leftIsSpent = left.equals(arithmetic.number(emitter.evaluate(middle)));
      Number rightHasMore = right < arithmetic.number(emitter.evaluate(end));
      Number takesRight = leftIsSpent | (rightHasMore & arithmetic.sortsBefore(keyOf(b), keyOf(a),
                                                                               dtype, descending));
      emitter.store(emitter.choose(takesRight, b, a), to, start + i);
      return Emitter::Values{takesRight.select(left, left + 1),
                             takesRight.select(right + 1, right)};
    });
  }

  Emitter &emitter;
  Arithmetic &arithmetic;
  DType dtype;
  Size length;
  bool descending;
  Emitter::Values buffers;
};

/// Finds the key of a rank a byte at a time, from the highest: it counts the keys by that byte, and
/// keeps those that share the right one. Keys are integers that order as `kiln.argsort` does.
class RadixSelect {
public:
  RadixSelect(Task &task, SelectOp op)
      : task(task), emitter(task.emitter), arithmetic(task.arithmetic), op(op),
        length(shapeOf(op.getInput()).back()),
        keyType(byteWidth(dtypeOf(op.getInput())) == 8 ? DType::I64 : DType::I32),
        keys(task.allocate(length * byteWidth(keyType))),
        kept(task.allocate(length * byteWidth(keyType))), counts(task.allocate(kDigits * 8)) {}

  void load(const Index &row) {
    emitter.vectorLoop(length, task.lanes(), [&](const Size &i, const Lanes &lanes) {
      Value element = ElementEmitter(task, lanes).at(op.getInput(), appended(row, i));
      arithmetic.store(keyType, keyOf(arithmetic.number(element)), keys, i, lanes);
    });
  }

  /// Runs `body` for each position, with how many earlier ones have that `rank` or, with
  /// `orBefore`, a lower one.
  void forEachPosition(const Size &rank, bool orBefore,
                       function_ref<void(const Size &position, const Size &earlier)> body) {
    Emitter::Values state{emitter.evaluate(length), emitter.evaluate(rank)};
    for (int64_t byte = byteWidth(keyType) - 1; byte >= 0; --byte)
      state = narrow(byte + 1 == byteWidth(keyType) ? keys : kept, byte, state[0], state[1]);
    Number found = keyAt(kept, 0), amongEquals = arithmetic.number(state[1]);
    Emitter::Values none(2, emitter.integer(0));
    emitter.loop(length, none, [&](const Size &i, ValueRange soFar) {
      Number key = keyAt(keys, i), equals = arithmetic.number(soFar[1]);
      Number isChosen = orBefore ? (key < found) | (key.equals(found) & (equals <= amongEquals))
                                 : key.equals(found) & equals.equals(amongEquals);
      body(i, emitter.define(soFar[0], length + 1));
      return Emitter::Values{increase(soFar[0], isChosen), increase(equals, key.equals(found))};
    });
  }

private:
  static constexpr int64_t kDigits = 256;

  Number keyOf(const Number &element) {
    DType dtype = dtypeOf(op.getInput());
    Type type = arithmetic.registerType(keyType);
    Number key = element;
    if (isFloat(dtype)) {
      Number most(emitter, arithmetic.identity(Combiner::Min, keyType));
      Number magnitude = element.convert<arith::BitcastOp>(type) & most;
      key = element.isNan().select(most, (element < 0).select(-magnitude, magnitude));
    } else {
      key = arithmetic.number(arithmetic.convert(element, dtype, keyType));
    }
    return op.getDescending() ? !key : key;
  }

  Number keyAt(Value memory, const Size &i) {
    return arithmetic.number(arithmetic.load(keyType, memory, i));
  }

  Number increase(Value count, const Number &condition) {
    return arithmetic.number(count) + condition.convert<arith::ExtUIOp>(emitter.getI64Type());
  }

  /// Keeps those of `count` keys whose `byte` is that of the key of `rank`. Gives their number, and
  /// that key's rank among them.
  Emitter::Values narrow(Value from, int64_t byte, Value count, Value rank) {
    Size total = emitter.define(count, length + 1);
    auto digitOf = [&](const Number &key) {
      Number wide = arithmetic.number(arithmetic.convert(key, keyType, DType::I64));
      // The highest byte has a sign.
      int64_t bias = byte + 1 == byteWidth(keyType) ? kDigits / 2 : 0;
      return ((wide >> static_cast<int>(8 * byte)) + static_cast<double>(bias)) & (kDigits - 1);
    };
    auto countOf = [&](const Size &digit) {
      return arithmetic.number(arithmetic.load(DType::I64, counts, digit));
    };
    Value zero = emitter.integer(0);
    emitter.vectorLoop(Size(kDigits), 4, [&](auto &&digit, auto &&lanes) {
      emitter.store(zero, counts, digit, lanes);
    });
    emitter.loop(total, [&](const Size &i) {
      Size digit = emitter.define(digitOf(keyAt(from, i)), kDigits);
      emitter.store(countOf(digit) + 1, counts, digit);
    });
    // The keys so far, the digits that lie wholly before the rank, and their keys.
    Emitter::Values passed =
        emitter.loop(kDigits, {zero, zero, zero}, [&](const Size &digit, ValueRange soFar) {
          Number through = arithmetic.number(soFar[0]) + countOf(digit);
          Number isBefore = through <= arithmetic.number(rank);
          return Emitter::Values{through, increase(soFar[1], isBefore),
                                 emitter.choose(isBefore, through, soFar[2])};
        });
    Value left = emitter.loop(total, zero, [&](const Size &i, ValueRange soFar) {
      Number key = keyAt(from, i), isKept = digitOf(key).equals(arithmetic.number(passed[1]));
      // A key that is not kept lands where the next will, or beyond those that count.
      arithmetic.store(keyType, key, kept, emitter.define(soFar[0], length));
      return Emitter::Values{increase(soFar[0], isKept)};
    })[0];
    return {left, arithmetic.number(rank) - arithmetic.number(passed[2])};
  }

  Task &task;
  Emitter &emitter;
  Arithmetic &arithmetic;
  SelectOp op;
  Size length;
  DType keyType;
  Value keys, kept, counts;
};

void emitSelect(Task &task) {
  auto op = task.kernel.anchorAs<SelectOp>();
  Emitter &emitter = task.emitter;
  Shape shape = shapeOf(op);
  DType dtype = dtypeOf(op.getInput());
  Size length = shapeOf(op.getInput()).back(), count = shape.back();
  RadixSelect select(task, op);
  MergeSort sort(task, dtype, count, op.getDescending());
  Value chosen = task.allocate((count + 1) * 8);
  task.forEach(leading(shape), length * 8, [&](const Index &row) {
    select.load(row);
    Size rank = count - 1;
    if (op.getRank()) {
      Value given = ElementEmitter(task).at(op.getRank(), appended(row, Size(0)));
      Value last = emitter.evaluate(length - 1);
      given = task.arithmetic.apply(Function::Max, DType::I64, {given, emitter.integer(0)});
      rank =
          emitter.define(task.arithmetic.apply(Function::Min, DType::I64, {given, last}), length);
    }
    select.forEachPosition(rank, !op.getRank(), [&](const Size &position, const Size &earlier) {
      emitter.store(emitter.evaluate(position), chosen, earlier);
    });
    auto chosenAt = [&](const Size &i) { return emitter.load(emitter.getI64Type(), chosen, i); };
    emitter.loop(count, [&](const Size &i) {
      Index index = appended(row, emitter.define(chosenAt(i), length));
      task.arithmetic.store(dtype, ElementEmitter(task).at(op.getInput(), index), sort.keys, i);
    });
    Value sorted = sort.run();
    emitter.loop(count, [&](const Size &i) {
      Size place = emitter.define(emitter.load(emitter.getI64Type(), sorted, i), count);
      ElementEmitter(task).storeResults(appended(row, i), chosenAt(place));
    });
  });
  task.count *= less(0, length);
}

Candidates selectSchedules(const Kernel &kernel, TargetAttr target) {
  return vectorSchedules(shapeOf(kernel.anchor->getOperand(0)).back(), target);
}

void emitSort(Task &task) {
  auto op = task.kernel.anchorAs<ArgsortOp>();
  Shape shape = shapeOf(op);
  DType dtype = dtypeOf(op.getInput());
  const Size &length = shape.back();
  int64_t width = task.lanes();
  MergeSort sort(task, dtype, length, op.getDescending());
  task.forEach(leading(shape), length * 16, [&](const Index &row) {
    task.emitter.vectorLoop(length, width, [&](const Size &i, const Lanes &lanes) {
      Value key = ElementEmitter(task, lanes).at(op.getInput(), appended(row, i));
      task.arithmetic.store(dtype, key, sort.keys, i, lanes);
    });
    Value sorted = sort.run();
    task.emitter.vectorLoop(length, width, [&](const Size &i, const Lanes &lanes) {
      Value position = task.arithmetic.load(DType::I64, sorted, i, lanes);
      ElementEmitter(task, lanes).storeResults(appended(row, i), position);
    });
  });
}

} // namespace

const KernelKind kSelect{selectSchedules, emitSelect};
const KernelKind kSort{lastDimensionSchedules, emitSort};

} // namespace kiln::cpu
