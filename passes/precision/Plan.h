// Decides which ops go low, and changes nothing.
#pragma once

#include "passes/precision/Overrides.h"
#include "passes/precision/Sensitivity.h"

#include "llvm/ADT/MapVector.h"

namespace kiln::precision {

struct Settings {
  DType half = DType::F16;
  bool keepOutputDType = true;
  Overrides overrides;
};

/// Ops that stay in `f32`, each with the reason.
using Exceptions = llvm::MapVector<mlir::Operation *, std::string>;

struct Plan {
  /// Reports what is wrong with `settings`. The ops in `exceptions` stay as they are.
  static mlir::FailureOr<Plan> make(mlir::ModuleOp module, const Settings &settings,
                                    const Exceptions &exceptions = {});

  Settings settings;
  Hazards hazards;
  Magnifiers magnifiers;
  /// The ops whose `f32` operands become half, in the module's order.
  llvm::SetVector<mlir::Operation *> low;
  /// Those of them that go low whatever their operands are, in the module's order.
  llvm::SmallVector<mlir::Operation *> leaders;
  /// Results of `f32` ops that low ops read, and whose other users read the half copy as well, so
  /// that only one is stored.
  llvm::SmallVector<mlir::Value> storedLow;
  /// The ops that would have been leaders.
  Exceptions kept;
};

/// Whether the op's result is `f32` even when its operands are half.
inline bool accumulates(mlir::Operation *op) { return op->hasTrait<trait::AlwaysLow>(); }

} // namespace kiln::precision
