// Scans. A warp or a thread goes along a line, or along a segment of a long one. A launch before it
// then finds the total of each segment.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The op's shape, with 1 along the scan.
Shape linesOf(ScanOp op) {
  Shape lines = shapeOf(op);
  lines[op.getDim()] = 1;
  return lines;
}

Segments segmentsOf(const Kernel &kernel) {
  auto op = kernel.anchorAs<ScanOp>();
  return {product(linesOf(op)), shapeOf(op)[op.getDim()], kernel.scheduleAs<RowsAttr>().getGroup(),
          targetOf(kernel)};
}

class Scan {
public:
  explicit Scan(ThreadBlock &block)
      : block(block), emitter(block.emitter), arithmetic(block.arithmetic),
        op(block.kernel.anchorAs<ScanOp>()), running(runningDTypeOf(dtypeOf(op))),
        lines(linesOf(op)), segments(segmentsOf(block.kernel)),
        group(block, appended({segments.count}, lines), block.kernel.scheduleAs<RowsAttr>()),
        segment(group.index.front()), line(ArrayRef(group.index).drop_front()),
        totals(block.allocateScratch(less(1, segments.count) * segments.count * product(lines) *
                                     byteWidth(running))) {}

  void emitTotals() {
    Value total = combineAll(segments.lengthOf(segment), [&](const Size &i) {
      ElementEmitter elements(block);
      return read(elements, indexAt(i));
    });
    emitter.when(both(group.isActive, equal(group.member, 0)),
                 [&] { arithmetic.store(running, total, totals, placeOfTotal(segment)); });
    block.count *= less(1, segments.count);
  }

  void emitPrefixes() {
    Value start = arithmetic.identity(op.getCombiner(), running);
    if (segments.count != 1)
      start = combineAll(segment, [&](const Size &earlier) {
        return arithmetic.load(running, totals, placeOfTotal(earlier));
      });
    Size length = emitter.name(segments.lengthOf(segment));
    emitter.loop(ceilDiv(length, group.size), start, [&](const Size &turn, ValueRange carried) {
      Size position = turn * group.size + group.member;
      Index index = indexAt(position);
      ElementEmitter elements(block);
      Value total = read(elements, index), prefix = total;
      for (int64_t distance = 1; distance < group.size; distance *= 2) {
        Value other = shuffleXor(emitter, total, distance);
        prefix = emitter.choose(emitter.holds(mod(floorDiv(group.member, distance), 2)),
                                combine(other, prefix), prefix);
        total = combine(total, other);
      }
      emitter.when(both(group.isActive, less(position, length)), [&] {
        elements.storeResults(
            index, arithmetic.convert(combine(carried[0], prefix), running, dtypeOf(op)));
      });
      return Emitter::Values{combine(carried[0], total)};
    });
  }

private:
  Index indexAt(const Size &inSegment) {
    Index index = line;
    index[op.getDim()] = block.clamped(segment * segments.length + inSegment, segments.total);
    return index;
  }

  Value read(ElementEmitter &elements, const Index &index) {
    return arithmetic.convert(elements.at(op.getInput(), index), dtypeOf(op), running);
  }

  Size placeOfTotal(const Size &number) const {
    return number * product(lines) + linearize(line, lines);
  }

  Value combine(Value a, Value b) {
    return arithmetic.apply(functionOf(op.getCombiner()), running, {a, b});
  }

  Value combineAll(const Size &count, function_ref<Value(const Size &)> term) {
    Value own =
        group.share(count, arithmetic.identity(op.getCombiner(), running),
                    [&](const Size &i, Value carried) { return combine(carried, term(i)); });
    return group.combine(op.getCombiner(), running, own);
  }

  ThreadBlock &block;
  Emitter &emitter;
  Arithmetic &arithmetic;
  ScanOp op;
  DType running;
  Shape lines;
  Segments segments;
  Group group;
  Size segment;
  Index line;
  Value totals;
};

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ScanOp>();
  Shape lines = linesOf(op);
  int64_t length = shapeOf(op)[op.getDim()].estimate();
  bool isContiguous = product(ArrayRef(lines).drop_front(op.getDim())) == 1;
  // A few threads could not cut a long line into enough segments.
  bool isNarrow = product(lines).estimate() * kWarpSize < length;
  return rowSchedules(product(lines), 1, (isContiguous && length > 8) || isNarrow ? kWarpSize : 1,
                      {1, kWarpSize}, target);
}

Steps stepsOf(const Kernel &kernel) {
  Steps steps;
  if (segmentsOf(kernel).count != 1)
    steps.push_back([](ThreadBlock &block) { Scan(block).emitTotals(); });
  steps.push_back([](ThreadBlock &block) { Scan(block).emitPrefixes(); });
  return steps;
}

} // namespace

const KernelKind kScan{listSchedules, stepsOf};

} // namespace kiln::cuda
