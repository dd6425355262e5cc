// How a kernel's work is shared among blocks and their threads.
#pragma once

#include "passes/targets/common/ElementEmitter.h"
#include "passes/targets/cuda/Dialect.h"
#include "passes/targets/cuda/Instructions.h"

namespace kiln::cuda {

/// The code of one block of a launch, as it is being written.
class ThreadBlock : public KernelFrame {
public:
  using Value = mlir::Value;

  ThreadBlock(const KernelFrame &frame, TargetAttr target, Value sharedMemory, Value scratch,
              const llvm::DenseSet<Value> &weights)
      : KernelFrame(frame), target(target), sharedMemory(sharedMemory), scratch(scratch),
        weights(weights) {}

  /// Whether a tensor of the kernel can be read before `awaitInputs`.
  bool readsOnlyWeights(Value tensor) const;
  /// Waits for the kernel ahead, which may still run. A block that never calls this waits first.
  void awaitInputs();

  /// Makes a block of `threadCount` threads per element of `grid`, and gives this one's index.
  Index spreadOver(const Shape &grid, int64_t threadCount);
  /// Runs `body` once in the block for each number below `total`, which is a constant.
  void share(int64_t total, bool unrolls, llvm::function_ref<void(const Size &)> body);

  Value allocateShared(int64_t bytes);
  /// Lets later allocations take the place of all earlier ones. It is a barrier for the cluster.
  void recycleShared();
  /// The same place in the shared memory of the cluster's block number `rank`.
  Value inBlock(Value shared, const Size &rank);
  /// Waits until what the cluster has stored in shared memory can be loaded.
  void publishShared();
  /// Global memory that the steps of one kernel share, if they allocate alike.
  Value allocateScratch(const Size &bytes);

  /// Whether this is the last of `blocks` to come here with that `counter`, in which case it sees
  /// all that they have stored. It is a barrier.
  Value arrivesLast(const Size &counter, const Size &blocks);

  /// Names a `value` that may reach `extent`, and is then the last that does not.
  Size clamped(const Size &value, const Size &extent);
  /// The `number`th vector along `extent`, which holds all of it.
  Run runAt(const Size &number, const Size &extent, int64_t width);
  /// Runs `body` for as much of the `number`th vector as `extent` holds.
  void withRun(const Size &number, const Size &extent, int64_t width,
               llvm::function_ref<void(const Run &)> body);

  Number number(Value value) const { return arithmetic.number(value); }
  /// Combines a scalar over groups of `size` neighbouring lanes. Each gets its group's result.
  Value combineLanes(Combiner combiner, DType dtype, Value value, int64_t size);

  TargetAttr target;
  Size thread;
  int64_t threads = 0;
  Size count;
  int64_t sharedBytes = 0;
  Size scratchBytes;
  /// So many neighbouring blocks run together, and can write to each other's shared memory.
  int64_t clusterSize = 1;
  bool hasAwaitedInputs = false;
  /// Whether its scratch memory is the context's counters, which are zero between launches.
  bool counts = false;
  /// The same block, for the tensors of the kernel that has joined this one. Else null.
  ThreadBlock *follower = nullptr;

private:
  Value sharedMemory;
  Value scratch;
  const llvm::DenseSet<Value> &weights;
  int64_t sharedTop = 0;
};

/// Neighbouring threads that work on one element of a shape. Spare groups repeat the last element,
/// so that they reach every barrier and shuffle.
class Group {
public:
  /// `size` is a power of two.
  Group(ThreadBlock &block, const Shape &shape, int64_t size, int64_t threads);
  /// For a kernel whose schedule is a `#cuda.rows`.
  Group(ThreadBlock &block, const Shape &shape, RowsAttr schedule)
      : Group(block, shape, schedule.getGroup(), schedule.getThreads()) {}

  /// In a block that has been placed: a warp or less, or all its threads.
  Group(ThreadBlock &block, int64_t size, Index index, Size isActive = 1)
      : block(block), size(size), member(mod(block.thread, size)), index(std::move(index)),
        isActive(std::move(isActive)) {}

  /// Every member gets the result. Beyond the size of a warp, this must not be in a loop.
  mlir::Value combine(Combiner combiner, DType dtype, mlir::Value value) const;
  /// Shares out the numbers below `total`, and carries a value through this member's.
  mlir::Value share(const Size &total, mlir::Value initial,
                    llvm::function_ref<mlir::Value(const Size &, mlir::Value)> body) const;
  void share(const Size &total, llvm::function_ref<void(const Size &)> body) const;

  ThreadBlock &block;
  int64_t size;
  Size member;
  Index index;
  /// False in a spare group, which must store nothing.
  Size isActive;
};

/// The widest vector of `dtype`, of 16 bytes and 8 lanes at most, that divides `extent`.
int64_t widthDividing(const Size &extent, DType dtype);

} // namespace kiln::cuda
