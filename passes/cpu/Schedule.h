// How each kind of kernel is cut into tasks and written as loops.
#pragma once

#include "passes/codegen/Evaluator.h"
#include "passes/cpu/Target.h"

namespace kiln::cpu {

class TileLibrary;

/// The body of one task of a kernel, as it is being written.
class Task : public KernelFrame {
public:
  Task(const KernelFrame &frame, const Target &target, TileLibrary &tiles, mlir::Value number,
       mlir::Value scratch)
      : KernelFrame(frame), target(target), tiles(tiles), number(number), scratch(scratch) {}

  /// Makes a task per element of `grid`, and gives this one's index.
  Index spreadOver(const Shape &grid);
  /// Shares out the elements of `shape`, each of which takes about `work` operations, and runs
  /// `body` for this task's.
  void forEach(const Shape &shape, const Size &work, llvm::function_ref<void(const Index &)> body);
  /// Memory that lasts as long as the task.
  mlir::Value allocate(const Size &bytes);

  /// The vector width for a dimension of `extent` elements.
  int64_t widthFor(const Size &extent) const;
  /// How many of the offsets read for element `index` of `value` need a gather instruction, if
  /// vectors run along the symbol `position`.
  int64_t countGathers(mlir::Value value, const Index &index, const Size &position) const;

  const Target &target;
  TileLibrary &tiles;
  Size count = 1;
  Size scratchBytes;

private:
  void forEachDivided(const Shape &shape, const Size &work,
                      llvm::function_ref<void(const Index &)> body);

  mlir::Value number;
  mlir::Value scratch;
};

/// The operations in a task that is long enough to be worth handing to a thread.
inline constexpr int64_t kTaskWork = 8192;

/// A kernel with no anchor.
void emitLoops(Task &task);
void emitReduce(Task &task, ReduceOp op);
void emitSoftmax(Task &task, SoftmaxOp op);
void emitNormalize(Task &task, NormalizeOp op);
void emitMatmul(Task &task, PackedMatmulOp op);
void emitAttention(Task &task, AttentionOp op);
void emitToWinograd(Task &task, ToWinogradOp op);
void emitFromWinograd(Task &task, FromWinogradOp op);
void emitScan(Task &task, ScanOp op);
void emitArgsort(Task &task, ArgsortOp op);
void emitScatter(Task &task, ScatterOp op);

/// Computes the scores that `score` gives, and leaves `exp(score - max)` in `row`, which has
/// elements of `dtype`. Gives the factor that makes them sum to 1.
mlir::Value exponentiateRow(Task &task, mlir::Value row, const Size &length, DType dtype, bool safe,
                            llvm::function_ref<mlir::Value(const Size &, const Lanes &)> score);

} // namespace kiln::cpu
