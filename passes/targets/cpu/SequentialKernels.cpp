// Kernels in which each step depends on the one before.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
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

/// Visits every index in row-major order, with vectors along the last dimension.
void forAll(Task &task, const Shape &shape, int64_t width,
            function_ref<void(const Index &, const Lanes &)> body) {
  if (shape.empty())
    return body({}, {});
  task.emitter.loop(product(leading(shape)), [&](const Size &row) {
    task.emitter.vectorLoop(shape.back(), width, [&](const Size &i, const Lanes &lanes) {
      body(appended(delinearize(row, leading(shape)), i), lanes);
    });
  });
}

/// Vectors run across lines, so there are none where the lines are the last dimension.
Candidates scanSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ScanOp>();
  bool isLast = static_cast<int64_t>(op.getDim()) == rankOf(op) - 1;
  return vectorSchedules(isLast ? 1 : shapeOf(op).back(), target);
}

void emitScan(Task &task) {
  auto op = task.kernel.anchorAs<ScanOp>();
  Arithmetic &arithmetic = task.arithmetic;
  DType dtype = dtypeOf(op);
  DType running = runningDTypeOf(dtype);
  Shape lines = shapeOf(op);
  Size length = std::exchange(lines[op.getDim()], 1);
  int64_t width = task.lanes();
  task.forEach(leading(lines), length * lines.back(), [&](const Index &outer) {
    task.emitter.vectorLoop(lines.back(), width, [&](const Size &last, const Lanes &lanes) {
      Index index = appended(outer, last);
      Value start = task.emitter.splat(arithmetic.identity(op.getCombiner(), running), width);
      task.emitter.loop(length, start, [&](const Size &i, ValueRange carried) {
        index[op.getDim()] = i;
        ElementEmitter elements(task, lanes);
        Value term = arithmetic.convert(elements.at(op.getInput(), index), dtype, running);
        Value next = arithmetic.apply(functionOf(op.getCombiner()), running, {carried[0], term});
        elements.storeResults(index, arithmetic.convert(next, running, dtype));
        return Emitter::Values{next};
      });
    });
  });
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

void emitScatter(Task &task) {
  auto op = task.kernel.anchorAs<ScatterOp>();
  forAll(task, shapeOf(op), task.lanes(), [&](const Index &index, const Lanes &lanes) {
    ElementEmitter elements(task, lanes);
    elements.storeResults(index, elements.at(op.getBase(), index));
  });
  // One at a time, since two updates may land on one element.
  forAll(task, shapeOf(op.getUpdates()), 1,
         [&](const Index &index, const Lanes &) { ElementEmitter(task).applyUpdate(op, index); });
}

} // namespace

const KernelKind kScan{scanSchedules, emitScan};
const KernelKind kSort{lastDimensionSchedules, emitSort};
const KernelKind kScatter{lastDimensionSchedules, emitScatter};

} // namespace kiln::cpu
