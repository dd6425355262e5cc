// The innermost loops of every matmul, convolution and attention kernel, around a microkernel's
// step. Each step loads a row of the right operand's panel, and multiplies it by what comes next in
// each row of the left operand.
#pragma once

#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cpu/Task.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace kiln::cpu {

/// Cuts rows into as few tiles as fit the registers, of heights that differ by at most one.
struct RowTiling {
  RowTiling(const Size &rows, int64_t tallest)
      : rows(rows), tallest(tallest), count(ceilDiv(rows, tallest)) {}

  /// The first row of `tile`, or `rows` for `count`.
  Size start(const Size &tile) const { return floorDiv(tile * rows, count); }
  /// The heights that can occur.
  llvm::SmallVector<int64_t> heights() const;

  Size rows;
  int64_t tallest;
  Size count;
};

/// What is fixed when a tile's loop is compiled.
struct TileKind {
  const Microkernel *microkernel;
  /// As they are in memory. A half widens as it is loaded.
  DType lhsType, panelType;
  /// The packing. A tile may take a part of a panel, or several that are `panelPitch` elements
  /// apart.
  int64_t panelColumns = microkernel->columns, panelDepth = microkernel->stride();
  int64_t panelPitch = 0;
  /// Fewer than the microkernel's where the panels run out.
  int64_t columns = microkernel->columns;
  int64_t height = 0;
  /// Steps per iteration. What they take must divide every run's length.
  int64_t unroll = 1;
  /// Cache lines to prefetch per iteration, for each panel.
  int64_t prefetches = 0;

  auto operator<=>(const TileKind &) const = default;
};

struct TileOperands {
  /// An array with the address of each row of the left operand.
  mlir::Value rows;
  /// An array of `runCount` `i64` offsets into those rows, each the start of `runLength` elements.
  mlir::Value runs;
  Size runCount;
  Size runLength;
  /// The tile's first column in a panel, which has `panelColumns` elements per element of the runs.
  mlir::Value panel;
  /// Receives the tile, in rows `sumsPitch` elements apart; with `accumulate`, is added to.
  mlir::Value sums;
  Size sumsPitch;
  Size accumulate;
  /// Memory that will be needed soon, and the bytes to move on by per iteration.
  mlir::Value upcoming;
  Size upcomingStep;
};

/// Writes each kind of tile once per module.
class TileLibrary {
public:
  /// With `isPortable`, the tiles use no instruction that is particular to an architecture.
  TileLibrary(mlir::ModuleOp module, TargetAttr target, bool isPortable)
      : module(module), target(target), isPortable(isPortable) {}

  /// Runs the tile whose height is `height`, one of `heights`.
  void call(Emitter &emitter, TileKind kind, const Size &height, llvm::ArrayRef<int64_t> heights,
            const TileOperands &operands);

private:
  mlir::func::FuncOp define(const TileKind &kind, mlir::TypeRange argumentTypes);

  mlir::ModuleOp module;
  TargetAttr target;
  bool isPortable;
  std::map<TileKind, mlir::func::FuncOp> defined;
};

/// The packing whose panels are just as wide and deep as the microkernel.
exec::PackingAttr ownPacking(const Microkernel &microkernel, mlir::MLIRContext *context);

/// Whether a panel of `bf16` widens by one instruction to a vector, and not two: a load then gives
/// the even columns and the odd ones.
bool widensInPairs(const Microkernel &microkernel, DType panelType, int64_t panelColumns,
                   int64_t panelDepth);

/// Asks for a line to be brought to the second-level cache.
void prefetch(Emitter &emitter, mlir::Value address);

/// Steps per iteration for runs whose lengths are all multiples of `unit`.
int64_t unrollFor(const Size &unit, const Microkernel &microkernel, int64_t panelDepth);

/// The cycles that a row of the left operand takes against `columns` columns of that `depth`.
double cyclesPerRow(const Microkernel &microkernel, const Size &columns, const Size &depth);

} // namespace kiln::cpu
