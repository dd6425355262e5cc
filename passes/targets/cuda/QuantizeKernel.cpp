// `kiln.quantize_rows`. Neighbouring lanes rotate a block by shuffles. A long row is cut into
// segments, whose largest magnitudes a first launch finds.

#include "passes/targets/common/RowScale.h"
#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/Row.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

using enum DType;

Segments segmentsOf(const Kernel &kernel) {
  Shape shape = kernel.shape();
  auto schedule = kernel.scheduleAs<RowsAttr>();
  return {product(leading(shape)), floorDiv(shape.back(), schedule.getLanes()), schedule.getGroup(),
          targetOf(kernel)};
}

class RowQuantizer {
public:
  explicit RowQuantizer(ThreadBlock &block)
      : block(block), emitter(block.emitter), arithmetic(block.arithmetic),
        op(block.kernel.anchorAs<QuantizeRowsOp>()), shape(block.kernel.shape()),
        width(block.kernel.scheduleAs<RowsAttr>().getLanes()), segments(segmentsOf(block.kernel)),
        group(block, appended(leading(shape), segments.count), block.kernel.scheduleAs<RowsAttr>()),
        row(leading(group.index)), rowNumber(linearize(row, leading(shape))),
        segment(group.index.back()), turns(floorDiv(segments.length, group.size)),
        magnitudes(block.allocateScratch((segments.count != 1) * product(leading(shape)) *
                                         segments.count * byteWidth(I32))) {}

  void emitMagnitudes() {
    Value largest = largestInSegment({});
    emitter.when(both(group.isActive, equal(group.member, 0)),
                 [&] { emitter.store(largest, magnitudes, rowNumber * segments.count + segment); });
  }

  void emitBytes() {
    Emitter::Values held;
    if (turns.constant().value_or(INT64_MAX) <= Row::kMostVectors)
      for (int64_t turn : llvm::seq(turns.constantTerm()))
        held.push_back(rotated(turn));
    Number largest =
        block.number(segments.count == 1 ? largestInSegment(held) : largestInRow()).asFloat32();

    RowScale scale = rowScaleOf(largest, op);
    emitter.when(both(group.isActive, equal(segment + group.member, 0)),
                 [&] { arithmetic.store(F32, scale.stored, block.results[1], rowNumber); });
    if (held.empty())
      emitter.loop(turns, [&](const Size &turn) { store(turn, rotated(turn), scale.factor); });
    for (auto [turn, vector] : llvm::enumerate(held))
      store(turn, vector, scale.factor);
  }

private:
  Size vectorIn(const Size &turn) const {
    return segment * segments.length + turn * group.size + group.member;
  }

  /// The fast Hadamard transform. Dividing by the block first keeps the sums finite.
  Value rotated(const Size &turn) {
    Run run = block.runAt(block.clamped(vectorIn(turn), segments.total), shape.back(), width);
    Value vector = emitter.splat(
        ElementEmitter(block, run.lanes).atOrZero(op.getInput(), appended(row, run.position)),
        width);
    auto lanes = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
      Value lane = width == 1 ? vector : vector::ExtractOp::create(emitter, vector, i);
      return block.number(lane) * (1.0 / static_cast<double>(op.getBlock()));
    });
    for (int64_t distance = 1; distance < static_cast<int64_t>(op.getBlock()); distance *= 2) {
      SmallVector<Number> before = lanes;
      for (auto [i, lane] : llvm::enumerate(lanes)) {
        Number partner = distance < width
                             ? before[i ^ distance]
                             : block.number(shuffleXor(emitter, lane, distance / width));
        Size isSecond = mod(floorDiv(group.member * width + i, distance), 2);
        lane = partner + block.number(emitter.holds(isSecond)).select(-lane, lane);
      }
    }
    if (width == 1)
      return lanes.front();
    return vector::FromElementsOp::create(emitter, vector.getType(),
                                          llvm::to_vector_of<Value>(lanes));
  }

  /// Compared as integers, NaN is the largest of all.
  Value larger(Value a, Value b) { return arithmetic.apply(Function::Max, I32, {a, b}); }

  Value largestInSegment(ValueRange held) {
    auto add = [&](Value largest, const Size &turn, Value vector) {
      Value own = arithmetic.fold(Combiner::Max, I32, block.number(vector).abs().bits());
      return emitter.choose(emitter.holds(less(vectorIn(turn), segments.total)),
                            larger(largest, own), largest);
    };
    Value largest = emitter.zero(emitter.getI32Type());
    if (held.empty())
      largest = emitter.loop(turns, largest, [&](const Size &turn, ValueRange carried) {
        return Emitter::Values{add(carried[0], turn, rotated(turn))};
      })[0];
    for (auto [turn, vector] : llvm::enumerate(held))
      largest = add(largest, turn, vector);
    return group.combine(Combiner::Max, I32, largest);
  }

  Value largestInRow() {
    Value own = group.share(
        segments.count, emitter.zero(emitter.getI32Type()), [&](const Size &i, Value carried) {
          return larger(carried, arithmetic.load(I32, magnitudes, rowNumber * segments.count + i));
        });
    return group.combine(Combiner::Max, I32, own);
  }

  void store(const Size &turn, Value vector, const Number &factor) {
    emitter.when(both(group.isActive, less(vectorIn(turn), segments.total)), [&] {
      Run run = block.runAt(emitter.name(vectorIn(turn), segments.total), shape.back(), width);
      Value zero = emitter.integer(QuantizeRowsOp::kZeroPoint, emitter.getI8Type());
      Value bytes = arithmetic.saturate(block.number(vector).timesLoosely(factor), zero, U8);
      DType dtype = dtypeOf(op.getValues());
      arithmetic.store(dtype, arithmetic.convert(bytes, U8, dtype), block.results[0],
                       rowNumber * shape.back() + run.position, run.lanes);
    });
  }

  ThreadBlock &block;
  Emitter &emitter;
  Arithmetic &arithmetic;
  QuantizeRowsOp op;
  Shape shape;
  int64_t width;
  /// They count vectors.
  Segments segments;
  Group group;
  Index row;
  Size rowNumber, segment, turns;
  Value magnitudes;
};

/// A group holds whole blocks.
Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Shape shape = kernel.shape();
  int64_t lanes = widthDividing(shape.back(), F32);
  auto wanted = static_cast<int64_t>(llvm::PowerOf2Ceil(shape.back().estimate() / lanes / 2));
  return rowSchedules(product(leading(shape)), lanes,
                      std::clamp(wanted, kWarpSize, kMostThreads / 2), {kWarpSize, 4 * kWarpSize},
                      target);
}

Steps stepsOf(const Kernel &kernel) {
  Steps steps;
  if (segmentsOf(kernel).count != 1)
    steps.push_back([](ThreadBlock &block) { RowQuantizer(block).emitMagnitudes(); });
  steps.push_back([](ThreadBlock &block) { RowQuantizer(block).emitBytes(); });
  return steps;
}

} // namespace

const KernelKind kQuantizeRows{listSchedules, stepsOf};

} // namespace kiln::cuda
