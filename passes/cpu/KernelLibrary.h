#pragma once

#include "passes/codegen/KernelWriter.h"
#include "passes/cpu/Tiles.h"

namespace kiln::cpu {

/// Writes kernels into a module, each as an `abi::Kernel`.
class KernelLibrary final : public KernelWriter {
public:
  KernelLibrary(mlir::ModuleOp module, Target cpu)
      : module(module), target(std::move(cpu)), tiles(module, target) {}

  /// For code that prepares weights, which runs on any CPU.
  static std::unique_ptr<KernelWriter> forBaseline(mlir::ModuleOp module) {
    return std::make_unique<KernelLibrary>(module, Target::baseline());
  }

private:
  CompiledKernel write(const Kernel &kernel) override;

  mlir::ModuleOp module;
  Target target;
  TileLibrary tiles;
};

} // namespace kiln::cpu
