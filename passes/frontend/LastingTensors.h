// The tensors that last from call to call: parameters, buffers and state.
#pragma once

#include "passes/frontend/Aliases.h"

namespace kiln::ts {

/// The name of the `kiln.param` or `kiln.state` that holds such a tensor.
using Holder = mlir::StringAttr;

/// Null unless `root` is read from a holder.
Holder holderOf(mlir::Value root);

/// Collects what a module's methods do to them.
class LastingTensors {
public:
  explicit LastingTensors(mlir::ModuleOp module);

  /// A constant is made anew by each call, so a write to it does not last.
  bool isConstant(mlir::Value root) const;

  /// Notes the holders that `method` may leave with the same memory.
  void noteSharing(mlir::func::FuncOp method, const Aliases &aliases);
  void noteWrite(Holder holder, mlir::Location location) { written.insert({holder, location}); }

  /// Makes a state of each parameter that is written. Refuses a write to shared memory.
  mlir::LogicalResult makeStates();

private:
  void share(Holder a, Holder b);
  void makeState(ParamOp param);

  mlir::ModuleOp module;
  mlir::SymbolTable symbols;
  /// For each holder that is written in place, one such write.
  llvm::MapVector<Holder, mlir::Location> written;
  /// For each holder that may be left sharing memory with another, that other.
  llvm::DenseMap<Holder, Holder> shared;
};

} // namespace kiln::ts
