// Decides which ops go low, and changes nothing.
#pragma once

#include "dialects/kiln/Functions.h"
#include "passes/precision/Sensitivity.h"
#include "passes/precision/Settings.h"

#include "llvm/ADT/MapVector.h"

namespace kiln::precision {

/// Ops that stay in `f32`, each with the reason.
using Exceptions = llvm::MapVector<mlir::Operation *, std::string>;

struct Plan {
  /// Reports what is wrong with `settings`. The ops in `exceptions` stay as they are.
  static mlir::FailureOr<Plan> make(mlir::ModuleOp module, const Settings &settings,
                                    const Exceptions &exceptions = {});

  Settings settings;
  Hazards hazards;
  Magnifiers magnifiers;
  /// The ops whose `f32` operands become half or integers, in the module's order.
  llvm::SetVector<mlir::Operation *> low;
  /// Those of them that go low whatever their operands are, in the module's order.
  llvm::SmallVector<mlir::Operation *> leaders;
  /// The leaders that are to use integers, each with the bits in which its weights are stored.
  llvm::MapVector<mlir::Operation *, int> bits;
  /// Results of `f32` ops that low ops read, and whose other users read the half copy as well, so
  /// that only one is stored.
  llvm::SmallVector<mlir::Value> storedLow;
  /// Results of low convolutions that wait in memory to be added to a later one's. `bf16` halves
  /// that, and rounds no more than their operands were.
  llvm::SmallVector<mlir::Value> waiting;
  /// The ops that would have been leaders.
  Exceptions kept;
};

/// Whether the op's result is `f32` even when its operands are half.
inline bool accumulates(mlir::Operation *op) { return op->hasTrait<trait::AlwaysLow>(); }

} // namespace kiln::precision
