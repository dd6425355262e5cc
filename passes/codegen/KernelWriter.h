#pragma once

#include "passes/kernels/Kernel.h"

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

/// Each launch takes a pointer per input, one to the result, then `symbols`.
struct CompiledKernel {
  std::vector<std::string> symbols;
  llvm::SmallVector<KernelLaunch, 1> launches;
};

/// A back end's part in a host program. It writes each kernel when that is first asked for.
class KernelWriter {
public:
  virtual ~KernelWriter() = default;

  const CompiledKernel &get(const Kernel &kernel) {
    auto [entry, isNew] = compiled.try_emplace(kernel.function);
    if (isNew)
      entry->second = write(kernel);
    return entry->second;
  }

  /// Whether tensors are in a GPU's memory, where the host program cannot reach them.
  virtual bool isForGpu() const { return false; }

private:
  virtual CompiledKernel write(const Kernel &kernel) = 0;

  std::map<mlir::func::FuncOp, CompiledKernel> compiled;
};

} // namespace kiln
