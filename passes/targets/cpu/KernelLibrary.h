#pragma once

#include "passes/targets/common/KernelWriter.h"
#include "passes/targets/cpu/Tiles.h"

namespace kiln::cpu {

/// Writes kernels into a module, each as an `abi::Kernel`.
class KernelLibrary final : public KernelWriter {
public:
  KernelLibrary(mlir::ModuleOp module, TargetAttr target, bool isPortable = false)
      : module(module), target(target), tiles(module, target, isPortable) {}

  /// For the nested module whose code prepares weights. The compiler runs that code, and so may
  /// compile it for another architecture too.
  static std::unique_ptr<KernelWriter> forHost(mlir::ModuleOp module) {
    exec::Target host = exec::targetOf(module->getParentOp()).host();
    return std::make_unique<KernelLibrary>(module, mlir::cast<TargetAttr>(host),
                                           /*isPortable=*/true);
  }

  JoinedLaunches join(llvm::ArrayRef<exec::Link> links) override;

private:
  KernelLaunches write(const Kernel &kernel) override;
  KernelLaunches writeJoined(llvm::ArrayRef<exec::Link> links);

  mlir::ModuleOp module;
  TargetAttr target;
  TileLibrary tiles;
  llvm::StringMap<KernelLaunches> joined;
};

} // namespace kiln::cpu
