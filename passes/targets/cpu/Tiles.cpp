#include "passes/targets/cpu/Tiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

bool isEmulated(const Microkernel &microkernel, TargetAttr target) {
  TargetAttr cpu = target.runsOn();
  return cpu.getArchitecture() != target.getArchitecture() ||
         (!microkernel.feature.empty() && !cpu.has(microkernel.feature));
}

/// The body of one tile function. Its arguments follow `TileOperands`.
class TileLoop {
public:
  TileLoop(Emitter &emitter, const TileKind &kind, TargetAttr target, bool isPortable,
           ValueRange arguments)
      : emitter(emitter), arithmetic(arithmeticFor(emitter, target)), kind(kind),
        microkernel(*kind.microkernel), product(microkernel.product),
        vectors(microkernel.vectors() * kind.columns / microkernel.columns),
        stepsPerRow(kind.panelDepth / microkernel.stride()),
        splitsPairs(widensInPairs(microkernel, kind.panelType, kind.panelColumns, kind.panelDepth)),
        isPortable(product.isNarrow() && (isPortable || isEmulated(microkernel, target))) {
    auto size = [&](int position) { return emitter.define(arguments[position], INT64_MAX); };
    operands = {arguments[0], arguments[1], size(2), size(3),      arguments[4],
                arguments[5], size(6),      size(7), arguments[8], size(9)};
    for (int64_t row = 0; row < kind.height; ++row)
      rows.push_back(emitter.load(emitter.pointerType(), operands.rows, row));
    // A square's second row is then worked out in vain.
    rows.resize(llvm::alignTo(kind.height, product.rows), rows.back());
  }

  void emit() {
    DType dtype = product.sums;
    Type sumType = Emitter::withLanes(arithmetic.registerType(dtype), microkernel.lanes);
    Emitter::Values state(rows.size() / product.rows * vectors, emitter.zero(sumType));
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
    if (product.rows > 1)
      state = rowsOfSquares(state);
    int64_t width = microkernel.sumsPerVector();
    if (width == 1)
      for (Value &parts : state)
        parts = arithmetic.fold(Combiner::Sum, dtype, parts);

    auto offsetOf = [&](size_t i) {
      int64_t perRow = kind.columns / width;
      return operands.sumsPitch * (i / perRow) + i % perRow * width;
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

  Value loadStored(DType dtype, Value base, const Size &start, int64_t width) {
    Run run = runFrom(start, width);
    return emitter.load(arithmetic.memoryType(dtype), base, run.position, run.lanes);
  }

  /// `count` groups of a row of the left operand, each as one lane.
  Value loadGroups(Value row, const Size &start, int64_t count) {
    if (!product.isNarrow())
      return load(kind.lhsType, row, start, count);
    Value stored = loadStored(kind.lhsType, row, start, count * product.group);
    if (product.groupsAsLanes && !isPortable)
      return product.groupsAsLanes(emitter, stored);
    return emitter.reinterpret(stored,
                               emitter.getIntegerType(8 * byteWidth(product.left) * product.group));
  }

  /// The steps that one load of a row of the left operand serves.
  int64_t stepsPerLoad() const { return std::min(kind.unroll, microkernel.stepsInRegister()); }

  /// The left operand of each of those steps, for the rows from `top` on that a product takes.
  Emitter::Values loadLeft(int64_t top, const Size &start) {
    int64_t steps = stepsPerLoad(), width = microkernel.lanes / product.rows;
    auto loaded = llvm::map_to_vector(ArrayRef(rows).slice(top, product.rows), [&](Value row) {
      return loadGroups(row, start, microkernel.depth * steps);
    });
    return llvm::map_to_vector(llvm::seq(steps), [&](int64_t step) {
      Value groups = loaded.front();
      if (product.rows > 1)
        groups = emitter.shuffle(emitter.splat(groups, width), emitter.splat(loaded.back(), width),
                                 width, [&](int64_t row) { return row * width + step; });
      else if (steps > 1)
        groups = emitter.shuffle(groups, groups, width, [&](int64_t) { return step; });
      return product.isNarrow() ? emitter.reinterpret(emitter.splat(groups, width),
                                                      arithmetic.memoryType(kind.lhsType))
                                : groups;
    });
  }

  /// Where the right operand has that column of the tile, counted from the first.
  int64_t startOf(int64_t column) const {
    return column / kind.panelColumns * kind.panelPitch +
           column % kind.panelColumns * kind.panelDepth;
  }

  /// One vector of a step's right operand.
  Value loadRight(Value panel, int64_t step, int64_t vector) {
    int64_t columns = microkernel.lanes / product.rows, width = columns * product.group;
    int64_t row = step / stepsPerRow * kind.panelColumns * kind.panelDepth;
    DType dtype = kind.panelType;
    if (splitsPairs)
      return widenOfPairs(
          loadStored(dtype, panel, row + startOf(vector / 2 * 2 * columns), 2 * width), vector % 2);
    Value stored = loadStored(dtype, panel, row + startOf(vector * columns), width * stepsPerRow);
    if (stepsPerRow > 1) {
      // Each step loads it anew, since no register is free to keep it.
      stored.getDefiningOp<LLVM::LoadOp>().setVolatile_(true);
      if (dtype == DType::BF16 && !product.isNarrow() && stepsPerRow == 2)
        return widenOfPairs(stored, step % 2);
      stored = partFor(step % stepsPerRow, stored);
    }
    if (product.isNarrow())
      return stored;
    Value value = arithmetic.fromMemory(stored, dtype);
    return dtype == DType::I8 ? arithmetic.convert(value, dtype, product.right) : value;
  }

  /// A panel that is deeper than the microkernel has the groups of several steps interleaved.
  Value partFor(int64_t step, Value stored) {
    int64_t width = Emitter::widthOf(stored) / stepsPerRow, group = product.group;
    auto source = [&](int64_t lane) {
      return (lane / group * stepsPerRow + step) * group + lane % group;
    };
    if (product.left != DType::I16)
      return emitter.shuffle(stored, stored, width, source);
    // These bytes are about to be widened. As the high halves of words, they need not move far.
    Value doubled =
        emitter.shuffle(stored, stored, 2 * width, [&](int64_t lane) { return source(lane / 2); });
    return (arithmetic.number(emitter.reinterpret(doubled, emitter.getI16Type())) >> 8)
        .convert<arith::TruncIOp>(emitter.getI8Type());
  }

  /// The first or the second of each pair of `bf16`.
  Value widenOfPairs(Value stored, int64_t member) {
    Number pairs = arithmetic.number(emitter.reinterpret(stored, emitter.getI32Type()));
    return (member == 0 ? pairs << 16 : pairs & -0x10000).asFloat32();
  }

  /// From sums of two rows by two columns to those of a row's neighbouring columns.
  Emitter::Values rowsOfSquares(ArrayRef<Value> squares) {
    Emitter::Values sums;
    for (int64_t row = 0; row < kind.height; ++row)
      for (int64_t i = row / 2 * vectors; i < (row / 2 + 1) * vectors; i += 2)
        sums.push_back(emitter.shuffle(squares[i], squares[i + 1], 4, [&](int64_t lane) {
          return lane / 2 * 4 + row % 2 * 2 + lane % 2;
        }));
    return sums;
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

  /// One step. One operand stays in registers while the other passes by: the right one, unless the
  /// left has to stay for later steps.
  void multiply(function_ref<Value(int64_t)> leftAt, function_ref<Value(int64_t)> rightAt,
                MutableArrayRef<Value> sums) {
    auto add = [&](Value left, Value right, Value &sum) {
      sum = isPortable ? product.portableStep(arithmetic, emitter, left, right, sum)
                       : product.step(emitter, left, right, sum);
    };
    auto tops = llvm::seq(static_cast<int64_t>(rows.size()) / product.rows);
    if (product.picksLanes) {
      auto lefts = llvm::map_to_vector(tops, [&](int64_t i) { return leftAt(i * product.rows); });
      for (int64_t vector : llvm::seq(vectors))
        for (Value right = rightAt(vector); int64_t i : tops)
          add(lefts[i], right, sums[i * vectors + vector]);
      return;
    }
    auto rights = llvm::map_to_vector(llvm::seq(vectors), rightAt);
    for (int64_t i : tops)
      for (Value left = leftAt(i); int64_t vector : llvm::seq(vectors))
        add(left, rights[vector], sums[i * vectors + vector]);
  }

  Emitter::Values iterate(const Size &first, Emitter::Values state) {
    Value &panel = state.end()[-2];
    Value &upcoming = state.back();
    SmallVector<Emitter::Values> lefts(rows.size());
    for (int64_t step = 0; step < kind.unroll; ++step) {
      for (int64_t line = step; line < kind.prefetches; line += kind.unroll)
        for (int64_t column = 0; column < kind.columns; column += kind.panelColumns)
          prefetch(emitter, emitter.advance(upcoming, startOf(column) * byteWidth(kind.panelType) +
                                                          line * kCacheLineBytes));
      auto left = [&](int64_t top) {
        if (step % stepsPerLoad() == 0)
          lefts[top] = loadLeft(top, first + step * microkernel.stride());
        return lefts[top][step % stepsPerLoad()];
      };
      multiply(left, [&](int64_t vector) { return loadRight(panel, step, vector); }, state);
    }
    panel = emitter.advance(panel, kind.unroll * microkernel.stride() * kind.panelColumns *
                                       byteWidth(kind.panelType));
    upcoming = emitter.advance(upcoming, operands.upcomingStep);
    return state;
  }

  Emitter &emitter;
  Arithmetic arithmetic;
  TileKind kind;
  const Microkernel &microkernel;
  const Product &product;
  int64_t vectors;
  /// The steps whose right operands a row of the panel has.
  int64_t stepsPerRow;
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

exec::PackingAttr ownPacking(const Microkernel &microkernel, MLIRContext *context) {
  return exec::PackingAttr::get(context, microkernel.columns, microkernel.stride());
}

bool widensInPairs(const Microkernel &microkernel, DType panelType, int64_t panelColumns,
                   int64_t panelDepth) {
  return panelType == DType::BF16 && panelDepth == 1 && microkernel.vectors() % 2 == 0 &&
         panelColumns % (2 * microkernel.lanes) == 0;
}

void prefetch(Emitter &emitter, Value address) {
  LLVM::Prefetch::create(emitter, address, /*rw=*/0, /*hint=*/2, /*cache=*/1);
}

int64_t unrollFor(const Size &unit, const Microkernel &microkernel, int64_t panelDepth) {
  int64_t steps = microkernel.product.picksLanes ? microkernel.stepsInRegister() : 4;
  return std::max<int64_t>(mod(unit, steps * microkernel.stride()) == 0 ? steps : 1,
                           panelDepth / microkernel.stride());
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
  if (kind.panelColumns != kind.microkernel->columns ||
      kind.panelDepth != kind.microkernel->stride())
    name += llvm::formatv("_in_{0}x{1}", kind.panelColumns, kind.panelDepth);
  if (kind.panelPitch != 0)
    name += llvm::formatv("_pitch{0}_columns{1}", kind.panelPitch, kind.columns);
  function = func::FuncOp::create(emitter, name, emitter.getFunctionType(argumentTypes, {}));
  function.setPrivate();
  emitter.setInsertionPointToStart(function.addEntryBlock());
  TileLoop(emitter, kind, target, isPortable, function.getArguments()).emit();
  func::ReturnOp::create(emitter);
  return function;
}

} // namespace kiln::cpu
