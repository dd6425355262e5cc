#pragma once

#include "passes/targets/common/ElementEmitter.h"
#include "passes/targets/cpu/Dialect.h"

namespace kiln::cpu {

class TileLibrary;

/// The rows that one task of joined kernels takes: `count`, which is at `most` that.
struct Band {
  Size first, count, most;
};

/// The body of one task of a kernel, as it is being written.
class Task : public KernelFrame {
public:
  Task(const KernelFrame &frame, TargetAttr target, TileLibrary &tiles, mlir::Value number,
       mlir::Value scratch)
      : KernelFrame(frame), target(target), tiles(tiles), number(number), scratch(scratch) {}

  /// Makes a task per element of `grid`, and gives this one's index.
  Index spreadOver(const Shape &grid);
  /// Shares out the elements of `shape`, each of which takes about `work` operations, and runs
  /// `body` for this task's. With a band, the elements are the rows.
  void forEach(const Shape &shape, const Size &work, llvm::function_ref<void(const Index &)> body);
  /// Memory that lasts as long as the task.
  mlir::Value allocate(const Size &bytes);

  /// For a kernel whose schedule is a `#cpu.vectors`.
  int64_t lanes() const { return kernel.scheduleAs<VectorsAttr>().getLanes(); }

  TargetAttr target;
  TileLibrary &tiles;
  std::optional<Band> band;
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

/// Enough tasks for threads to even out their loads.
inline constexpr int64_t kWantedTasks = 16;

} // namespace kiln::cpu
