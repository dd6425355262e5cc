#pragma once

#include "dialects/exec/Ops.h"

namespace kiln {

/// What profiles and error messages know of the dispatches that share a launch, or of a call.
struct Site {
  Site(llvm::ArrayRef<exec::DispatchOp> dispatches, mlir::SymbolTable &symbols);
  explicit Site(exec::CallOp call);

  bool isFixed() const { return flops.isConstant() && bytes.isConstant(); }
  /// As the manifest's `Site`.
  mlir::Attribute describe(mlir::Builder &builder, size_t workAt) const;

  llvm::SmallVector<llvm::StringRef> kernels;
  llvm::StringRef module;
  llvm::SmallVector<mlir::Attribute> faults;
  Size flops, bytes;
  bool isExternal = false;
};

} // namespace kiln
