#pragma once

#include "passes/targets/common/KernelWriter.h"
#include "passes/targets/cpu/Tiles.h"

namespace kiln::cpu {

/// Writes kernels into a module, each as an `abi::Kernel`.
class KernelLibrary final : public KernelWriter {
public:
  KernelLibrary(mlir::ModuleOp module, TargetAttr target)
      : module(module), target(target), tiles(module, target) {}

  /// For the nested module whose code prepares weights.
  static std::unique_ptr<KernelWriter> forHost(mlir::ModuleOp module) {
    exec::Target host = exec::targetOf(module->getParentOp()).host();
    return std::make_unique<KernelLibrary>(module, mlir::cast<TargetAttr>(host));
  }

private:
  KernelLaunches write(const Kernel &kernel) override;

  mlir::ModuleOp module;
  TargetAttr target;
  TileLibrary tiles;
};

} // namespace kiln::cpu
