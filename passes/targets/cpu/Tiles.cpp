#include "passes/targets/cpu/Tiles.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// The body of one tile function. Its arguments follow `TileOperands`.
class TileLoop {
public:
  TileLoop(Emitter &emitter, const TileKind &kind, TargetAttr target, ValueRange arguments)
      : emitter(emitter), arithmetic(arithmeticFor(emitter, target)), kind(kind),
        microkernel(*kind.microkernel), vectors(microkernel.vectors()) {
    auto size = [&](int position) { return emitter.define(arguments[position], INT64_MAX); };
    operands = {arguments[0], arguments[1], size(2), size(3),      arguments[4],
                arguments[5], size(6),      size(7), arguments[8], size(9)};
    for (int64_t row = 0; row < kind.height; ++row)
      rows.push_back(emitter.load(emitter.pointerType(), operands.rows, row));
  }

  void emit() {
    DType dtype = microkernel.dtype;
    Type sumType = Emitter::withLanes(arithmetic.registerType(dtype), microkernel.lanes);
    Emitter::Values state(kind.height * vectors, emitter.zero(sumType));
    // The two moving addresses ride behind the sums.
    state.append({operands.panel, operands.upcoming});
    int64_t stride = kind.unroll * microkernel.depth;
    state = emitter.loop(operands.runCount, state, [&](const Size &run, ValueRange outer) {
      Value start = emitter.load(emitter.getI64Type(), operands.runs, run);
      emitter.bind("$run", start);
      return emitter.loop(floorDiv(operands.runLength, stride), outer, [&](auto &&i, auto inner) {
        return iterate(Size::symbol("$run") + i * stride, inner);
      });
    });
    state.pop_back_n(2);
    int64_t width = microkernel.sumsPerVector();
    if (width == 1)
      for (Value &parts : state)
        parts = arithmetic.fold(Combiner::Sum, dtype, parts);

    auto offsetOf = [&](size_t i) {
      return operands.sumsPitch * (i / vectors) + i % vectors * width;
    };
    // Earlier slabs are added last, since one long chain of additions would round far more.
    state = emitter.loop(operands.accumulate, state, [&](const Size &, Emitter::Values sums) {
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = arithmetic.number(sum) + load(dtype, operands.sums, offsetOf(i), width);
      return sums;
    });
    for (auto [i, sum] : llvm::enumerate(state)) {
      Run run = runFrom(offsetOf(i), width);
      arithmetic.store(dtype, sum, operands.sums, run.position, run.lanes);
    }
  }

private:
  Number load(DType dtype, Value base, const Size &start, int64_t width) {
    Run run = runFrom(start, width);
    return arithmetic.number(arithmetic.load(dtype, base, run.position, run.lanes));
  }

  Emitter::Values iterate(const Size &first, Emitter::Values state) {
    Value &panel = state.end()[-2];
    Value &upcoming = state.back();
    int64_t lanes = microkernel.lanes, depth = microkernel.depth;
    for (int64_t step = 0; step < kind.unroll; ++step) {
      for (int64_t line = step; line < kind.prefetches; line += kind.unroll)
        LLVM::Prefetch::create(emitter, emitter.advance(upcoming, line * kCacheLineBytes),
                               /*rw=*/0, /*hint=*/2, /*cache=*/1);
      auto right = llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
        return load(kind.panelType, panel, (step * vectors + vector) * lanes, lanes);
      });
      for (auto [row, address] : llvm::enumerate(rows)) {
        Number left = load(kind.lhsType, address, first + step * depth, depth);
        for (auto [vector, factor] : llvm::enumerate(right)) {
          Value &sum = state[row * vectors + vector];
          sum = microkernel.step(left, factor, arithmetic.number(sum));
        }
      }
    }
    panel = emitter.advance(panel, kind.unroll * vectors * lanes * byteWidth(kind.panelType));
    upcoming = emitter.advance(upcoming, operands.upcomingStep);
    return state;
  }

  Emitter &emitter;
  Arithmetic arithmetic;
  TileKind kind;
  const Microkernel &microkernel;
  int64_t vectors;
  TileOperands operands;
  Emitter::Values rows;
};

} // namespace

SmallVector<int64_t> RowTiling::heights() const {
  if (!rows.isConstant())
    return llvm::to_vector(llvm::seq_inclusive<int64_t>(1, tallest));
  return llvm::to_vector(llvm::seq_inclusive(floorDiv(rows, count).constantTerm(),
                                             ceilDiv(rows, count).constantTerm()));
}

int64_t unrollFor(const Size &unit, const Microkernel &microkernel) {
  return mod(unit, 4 * microkernel.depth) == 0 ? 4 : 1;
}

double cyclesPerRow(const Microkernel &microkernel, const Size &columns, const Size &depth) {
  constexpr double kFoldCycles = 4;
  auto guess = [](const Size &size) { return std::max<int64_t>(size.estimate(), 1); };
  double perColumn = static_cast<double>(guess(depth)) / microkernel.rate +
                     (microkernel.depth > 1 ? kFoldCycles : 0);
  return static_cast<double>(llvm::alignTo(guess(columns), microkernel.columns)) * perColumn;
}

void TileLibrary::call(Emitter &emitter, TileKind kind, const Size &height,
                       ArrayRef<int64_t> heights, const TileOperands &operands) {
  auto value = [&](const Size &size) { return emitter.evaluate(size); };
  Emitter::Values arguments{operands.rows,
                            operands.runs,
                            value(operands.runCount),
                            value(operands.runLength),
                            operands.panel,
                            operands.sums,
                            value(operands.sumsPitch),
                            value(operands.accumulate),
                            operands.upcoming,
                            value(operands.upcomingStep)};
  for (int64_t candidate : heights) {
    kind.height = candidate;
    emitter.when(heights.size() == 1 ? Size(candidate > 0) : equal(height, candidate), [&] {
      func::CallOp::create(emitter, define(kind, ValueRange(arguments).getTypes()), arguments);
    });
  }
}

func::FuncOp TileLibrary::define(const TileKind &kind, TypeRange argumentTypes) {
  func::FuncOp &function = defined[kind];
  if (function)
    return function;
  Emitter emitter(UnknownLoc::get(module.getContext()), module.getContext());
  emitter.setInsertionPointToStart(module.getBody());
  std::string name =
      llvm::formatv("tile_{0}_rows{1}_unroll{2}_prefetch{3}", kind.microkernel->name(), kind.height,
                    kind.unroll, kind.prefetches);
  if (kind.panelType != kind.microkernel->dtype)
    name += llvm::formatv("_{0}_by_{1}", nameOf(kind.lhsType), nameOf(kind.panelType));
  function = func::FuncOp::create(emitter, name, emitter.getFunctionType(argumentTypes, {}));
  function.setPrivate();
  emitter.setInsertionPointToStart(function.addEntryBlock());
  TileLoop(emitter, kind, target, function.getArguments()).emit();
  func::ReturnOp::create(emitter);
  return function;
}

} // namespace kiln::cpu
