#pragma once

#include "dialects/exec/Kernel.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>
#include <variant>

namespace kiln {

struct KernelLaunch {
  /// An `abi::Kernel`, or the number of a kernel on the GPU.
  std::variant<mlir::func::FuncOp, int64_t> code;
  /// On a GPU, the blocks.
  Size tasks;
  Size scratchBytes;
};

/// Each launch takes a pointer per input and per result, then the kernel's sizes.
using KernelLaunches = llvm::SmallVector<KernelLaunch, 1>;

/// Those of several joined dispatches.
struct JoinedLaunches {
  /// They take the arguments of one kernel after those of the other.
  KernelLaunches launches;
  /// Whether the last must still be launched by itself. If that is not left open, its faults are
  /// numbered after those of the others.
  std::optional<Size> leavesLast;
};

/// A target's part in a host program. It writes each kernel when that is first asked for.
class KernelWriter {
public:
  virtual ~KernelWriter() = default;

  const KernelLaunches &get(const exec::Kernel &kernel) {
    auto [entry, isNew] = compiled.try_emplace(kernel.op);
    if (isNew)
      entry->second = write(kernel);
    return entry->second;
  }

  /// The target `joins` each of the links.
  virtual JoinedLaunches join(llvm::ArrayRef<exec::Link> links) = 0;

  /// Whether tensors are in a GPU's memory, where the host program cannot reach them.
  virtual bool isForGpu() const { return false; }

private:
  virtual KernelLaunches write(const exec::Kernel &kernel) = 0;

  std::map<mlir::Operation *, KernelLaunches> compiled;
};

} // namespace kiln
