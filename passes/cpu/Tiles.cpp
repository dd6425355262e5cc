#include "passes/cpu/Tiles.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// The body of one tile function. Its arguments follow `TileOperands`.
class TileLoop {
public:
  TileLoop(Emitter &emitter, const TileKind &kind, const Target &target, ValueRange arguments)
      : emitter(emitter), arithmetic(emitter, target.has("f16c")), kind(kind),
        lanes(target.lanes(kind.dtype)), vectors(kind.width / lanes) {
    auto size = [&](int position) { return emitter.define(arguments[position], INT64_MAX); };
    operands = {arguments[0], arguments[1], size(2), size(3),      arguments[4],
                arguments[5], size(6),      size(7), arguments[8], size(9)};
    for (int64_t row = 0; row < kind.height; ++row)
      rows.push_back(emitter.load(emitter.pointerType(), operands.rows, row));
  }

  void emit() {
    Type sumType = Emitter::withLanes(arithmetic.registerType(kind.dtype), lanes);
    Emitter::Values state(kind.height * vectors, emitter.zero(sumType));
    // The two moving addresses ride behind the sums.
    state.append({operands.panel, operands.upcoming});
    state = emitter.loop(operands.runCount, state, [&](const Size &run, ValueRange outer) {
      Value start = emitter.load(emitter.getI64Type(), operands.runs, run);
      emitter.bind("$run", start);
      return emitter.loop(floorDiv(operands.runLength, kind.unroll), outer,
                          [&](auto &&i, auto inner) {
                            return iterate(Size::symbol("$run") + i * kind.unroll, inner);
                          });
    });
    state.pop_back_n(2);
    // Earlier slabs are added last, since one long chain of additions would round far more.
    state = emitter.loop(operands.accumulate, state, [&](const Size &, Emitter::Values sums) {
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = arithmetic.number(sum) +
              arithmetic.number(arithmetic.load(kind.dtype, operands.sums, kColumn, sumLanes(i)));
      return sums;
    });
    for (auto [i, sum] : llvm::enumerate(state))
      arithmetic.store(kind.dtype, sum, operands.sums, kColumn, sumLanes(i));
  }

private:
  Lanes lanesFrom(const Size &start) const { return {lanes, kColumn.str(), start}; }
  Lanes sumLanes(size_t i) const {
    return lanesFrom(operands.sumsPitch * (i / vectors) + i % vectors * lanes);
  }

  Emitter::Values iterate(const Size &first, Emitter::Values state) {
    Value &panel = state.end()[-2];
    Value &upcoming = state.back();
    for (int64_t step = 0; step < kind.unroll; ++step) {
      for (int64_t line = step; line < kind.prefetches; line += kind.unroll)
        LLVM::Prefetch::create(emitter, emitter.advance(upcoming, line * kCacheLineBytes),
                               /*rw=*/0, /*hint=*/2, /*cache=*/1);
      auto right = llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) {
        Lanes part = lanesFrom(step * kind.width + vector * lanes);
        return arithmetic.number(arithmetic.load(kind.panelType, panel, kColumn, part));
      });
      for (auto [row, address] : llvm::enumerate(rows)) {
        Number left = arithmetic.number(arithmetic.load(kind.dtype, address, first + step));
        for (auto [vector, factor] : llvm::enumerate(right)) {
          Value &sum = state[row * vectors + vector];
          sum = left.mulAdd(factor, arithmetic.number(sum));
        }
      }
    }
    panel = emitter.advance(panel, kind.unroll * kind.width * byteWidth(kind.panelType));
    upcoming = emitter.advance(upcoming, operands.upcomingStep);
    return state;
  }

  const Size kColumn = Size::symbol("#column");
  Emitter &emitter;
  Arithmetic arithmetic;
  TileKind kind;
  int64_t lanes;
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

int64_t unrollFor(const Size &unit) { return mod(unit, 4) == 0 ? 4 : 1; }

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
  std::string name = llvm::formatv("tile_{0}_{1}x{2}_unroll{3}_prefetch{4}", nameOf(kind.panelType),
                                   kind.height, kind.width, kind.unroll, kind.prefetches);
  function = func::FuncOp::create(emitter, name, emitter.getFunctionType(argumentTypes, {}));
  function.setPrivate();
  emitter.setInsertionPointToStart(function.addEntryBlock());
  TileLoop(emitter, kind, target, function.getArguments()).emit();
  func::ReturnOp::create(emitter);
  return function;
}

} // namespace kiln::cpu
