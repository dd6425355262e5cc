#pragma once

#include "passes/cpu/Tiles.h"

namespace kiln::cpu {

/// An `abi::Kernel`. Its arguments are a pointer per input, one to the result, then `symbols`.
struct CompiledKernel {
  mlir::func::FuncOp function;
  std::vector<std::string> symbols;
  Size tasks;
  Size scratchBytes;
};

/// Writes kernels into a module, each when it is first asked for.
class KernelLibrary {
public:
  KernelLibrary(mlir::ModuleOp module, const Target &target)
      : module(module), target(target), tiles(module, target) {}

  const CompiledKernel &get(const Kernel &kernel);

private:
  mlir::ModuleOp module;
  const Target &target;
  TileLibrary tiles;
  std::map<mlir::Operation *, CompiledKernel> compiled;
};

} // namespace kiln::cpu
