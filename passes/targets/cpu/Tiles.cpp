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
        microkernel(*kind.microkernel), product(microkernel.product),
        vectors(microkernel.vectors()), splitsPairs(widensInPairs(microkernel, kind.panelType)),
        isPortable(product.group > 1 && !microkernel.feature.empty() &&
                   !target.runsOn().has(microkernel.feature)) {
    auto size = [&](int position) { return emitter.define(arguments[position], INT64_MAX); };
    operands = {arguments[0], arguments[1], size(2), size(3),      arguments[4],
                arguments[5], size(6),      size(7), arguments[8], size(9)};
    for (int64_t row = 0; row < kind.height; ++row)
      rows.push_back(emitter.load(emitter.pointerType(), operands.rows, row));
  }

  void emit() {
    DType dtype = product.sums;
    Type sumType = Emitter::withLanes(arithmetic.registerType(dtype), microkernel.lanes);
    Emitter::Values state(kind.height * vectors, emitter.zero(sumType));
    // The two moving addresses ride behind the sums.
    state.append({operands.panel, operands.upcoming});
    int64_t stride = kind.unroll * microkernel.stride();
    state = emitter.loop(operands.runCount, state, [&](const Size &run, ValueRange outer) {
      Value start = emitter.load(emitter.getI64Type(), operands.runs, run);
      emitter.bind("$run", start);
      return emitter.loop(floorDiv(operands.runLength, stride), outer, [&](auto &&i, auto inner) {
        return iterate(Size::symbol("$run") + i * stride, inner);
      });
    });
    state.pop_back_n(2);
    if (splitsPairs)
      joinPairs(state);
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

  /// `groups` groups of an operand, as the step takes them.
  Value loadOperand(DType dtype, Value base, const Size &start, int64_t groups) {
    if (dtype == DType::I8 && product.right == DType::F32)
      return arithmetic.convert(load(dtype, base, start, groups), dtype, DType::F32);
    if (product.group == 1)
      return load(dtype, base, start, groups);
    Type element = arithmetic.memoryType(dtype);
    Run run = runFrom(start, groups * product.group);
    Value loaded = emitter.load(element, base, run.position, run.lanes);
    if (groups > 1)
      return loaded;
    Value group =
        emitter.reinterpret(loaded, emitter.getIntegerType(8 * byteWidth(dtype) * product.group));
    return emitter.reinterpret(emitter.splat(group, microkernel.lanes), element);
  }

  Emitter::Values loadPanelRow(Value panel, int64_t start) {
    int64_t lanes = microkernel.lanes;
    Emitter::Values row;
    for (int64_t vector = 0; vector < vectors; vector += splitsPairs ? 2 : 1) {
      Size first = start + vector * lanes * product.group;
      if (!splitsPairs) {
        row.push_back(loadOperand(kind.panelType, panel, first, lanes));
        continue;
      }
      Number pairs = load(DType::I32, panel, floorDiv(first, 2), lanes);
      row.append({(pairs << 16).asFloat32(), (pairs & -0x10000).asFloat32()});
    }
    return row;
  }

  /// From sums of the even and of the odd columns to those of neighbouring ones.
  void joinPairs(MutableArrayRef<Value> sums) {
    int64_t lanes = microkernel.lanes;
    for (size_t i = 0; i < sums.size(); i += 2) {
      Value even = sums[i], odd = sums[i + 1];
      for (int64_t half : {0, 1})
        sums[i + half] = emitter.shuffle(even, odd, lanes, [&](int64_t lane) {
          return (half * lanes + lane) / 2 + lane % 2 * lanes;
        });
    }
  }

  Emitter::Values iterate(const Size &first, Emitter::Values state) {
    Value &panel = state.end()[-2];
    Value &upcoming = state.back();
    int64_t perVector = microkernel.lanes * product.group;
    for (int64_t step = 0; step < kind.unroll; ++step) {
      for (int64_t line = step; line < kind.prefetches; line += kind.unroll)
        prefetch(emitter, emitter.advance(upcoming, line * kCacheLineBytes));
      Emitter::Values right = loadPanelRow(panel, step * vectors * perVector);
      for (auto [row, address] : llvm::enumerate(rows)) {
        Value left = loadOperand(kind.lhsType, address, first + step * microkernel.stride(),
                                 microkernel.depth);
        for (auto [vector, factor] : llvm::enumerate(right)) {
          Value &sum = state[row * vectors + vector];
          sum = isPortable ? product.portableStep(arithmetic, emitter, left, factor, sum)
                           : product.step(emitter, left, factor, sum);
        }
      }
    }
    panel = emitter.advance(panel, kind.unroll * vectors * perVector * byteWidth(kind.panelType));
    upcoming = emitter.advance(upcoming, operands.upcomingStep);
    return state;
  }

  Emitter &emitter;
  Arithmetic arithmetic;
  TileKind kind;
  const Microkernel &microkernel;
  const Product &product;
  int64_t vectors;
  bool splitsPairs, isPortable;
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

bool widensInPairs(const Microkernel &microkernel, DType panelType) {
  return panelType == DType::BF16 && microkernel.stride() == 1 && microkernel.vectors() % 2 == 0;
}

void prefetch(Emitter &emitter, Value address) {
  LLVM::Prefetch::create(emitter, address, /*rw=*/0, /*hint=*/2, /*cache=*/1);
}

int64_t unrollFor(const Size &unit, const Microkernel &microkernel) {
  return mod(unit, 4 * microkernel.stride()) == 0 ? 4 : 1;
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
  int64_t prefetches = kind.prefetches;
  for (int64_t candidate : heights) {
    kind.height = candidate;
    // One row reads its weights as fast as they come. Asking twice slows those that are in cache.
    kind.prefetches = candidate > 1 ? prefetches : 0;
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
  if (kind.panelType != kind.microkernel->product.right)
    name += llvm::formatv("_{0}_by_{1}", nameOf(kind.lhsType), nameOf(kind.panelType));
  function = func::FuncOp::create(emitter, name, emitter.getFunctionType(argumentTypes, {}));
  function.setPrivate();
  emitter.setInsertionPointToStart(function.addEntryBlock());
  TileLoop(emitter, kind, target, function.getArguments()).emit();
  func::ReturnOp::create(emitter);
  return function;
}

} // namespace kiln::cpu
