// `kiln.quantize_rows`. A row is rotated in scratch memory, and rounded once its scale is known.

#include "passes/targets/common/RowScale.h"
#include "passes/targets/cpu/KernelKinds.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

using enum DType;

class RowQuantizer {
public:
  explicit RowQuantizer(Task &task)
      : task(task), emitter(task.emitter), arithmetic(task.arithmetic),
        op(task.kernel.anchorAs<QuantizeRowsOp>()), shape(shapeOf(op.getValues())),
        block(op.getBlock()), width(task.lanes()), wide(std::max(block, width)),
        memory(task.allocate(ceilDiv(shape.back(), wide) * wide * byteWidth(F32))) {}

  void emit() {
    constexpr int64_t kWorkPerElement = 2;
    task.forEach(leading(shape), shape.back() * kWorkPerElement, [&](const Index &row) {
      mixWithinVectors(row);
      round(linearize(row, leading(shape)), mixAcrossVectors());
    });
  }

private:
  /// The steps of the fast Hadamard transform that join lanes from `first` to below `end` apart.
  Number mix(Number x, int64_t first, int64_t end) {
    int64_t lanes = Emitter::widthOf(x);
    for (int64_t distance = first; distance < end; distance *= 2) {
      auto signs = llvm::map_to_vector(llvm::seq(lanes),
                                       [&](int64_t lane) { return lane & distance ? -1.F : 1.F; });
      Value partners = emitter.shuffle(x, x, lanes, [&](int64_t lane) { return lane ^ distance; });
      Value factors = arith::ConstantOp::create(emitter, emitter.getF32VectorAttr(signs));
      x = x.mulAdd(arithmetic.number(factors), arithmetic.number(partners));
    }
    return x;
  }

  void storeWhole(Value vector, const Size &start, int64_t lanes) {
    Run run = runFrom(start, lanes);
    emitter.store(vector, memory, run.position, run.lanes);
  }

  /// Dividing by the block first keeps the sums finite.
  void mixWithinVectors(const Index &row) {
    Size length = shapeOf(op.getInput()).back();
    Value zero = emitter.zero(emitter.getF32Type());
    emitter.when(less(0, mod(length, wide)),
                 [&] { storeWhole(zero, floorDiv(length, wide) * wide, wide); });
    emitter.vectorLoop(length, width, [&](const Size &i, const Lanes &lanes) {
      Value x =
          emitter.splat(ElementEmitter(task, lanes).at(op.getInput(), appended(row, i)), width);
      if (lanes.mask)
        x = emitter.choose(lanes.mask, x, zero);
      Number scaled = arithmetic.number(x) * (1.0 / static_cast<double>(block));
      storeWhole(mix(scaled, 1, std::min(block, width)), width == 1 ? i : lanes.start, width);
    });
  }

  /// Gives the largest magnitude. Compared as integers, NaN is the largest of all.
  Number mixAcrossVectors() {
    Value start = emitter.zero(Emitter::withLanes(emitter.getI32Type(), wide));
    Size length = ceilDiv(shape.back(), wide) * wide;
    Value largest = emitter.vectorLoop(length, wide, start, [&](auto &&i, auto &&lanes, Value top) {
      Number x = mix(arithmetic.number(arithmetic.load(F32, memory, i, lanes)), width, block);
      if (block > width)
        arithmetic.store(F32, x, memory, i, lanes);
      return arithmetic.apply(Function::Max, I32, {top, Value(x.abs().bits())});
    });
    return arithmetic.number(arithmetic.fold(Combiner::Max, I32, largest)).asFloat32();
  }

  void round(const Size &row, const Number &largest) {
    RowScale scale = rowScaleOf(largest, op);
    arithmetic.store(F32, scale.stored, task.results[1], row);
    Value zero = emitter.integer(QuantizeRowsOp::kZeroPoint, emitter.getI8Type());
    DType dtype = dtypeOf(op.getValues());
    emitter.vectorLoop(shape.back(), width, [&](const Size &i, const Lanes &lanes) {
      Number steps =
          arithmetic.number(arithmetic.load(F32, memory, i, lanes)).timesLoosely(scale.factor);
      arithmetic.store(dtype, arithmetic.convert(arithmetic.saturate(steps, zero, U8), U8, dtype),
                       task.results[0], row * shape.back() + i, lanes);
    });
  }

  Task &task;
  Emitter &emitter;
  Arithmetic &arithmetic;
  QuantizeRowsOp op;
  Shape shape;
  /// `wide` holds whole blocks and whole vectors.
  int64_t block, width, wide;
  Value memory;
};

} // namespace

const KernelKind kQuantizeRows{lastDimensionSchedules,
                               [](Task &task) { RowQuantizer(task).emit(); }};

} // namespace kiln::cpu
