#pragma once

#include "passes/targets/common/KernelWriter.h"

#include "llvm/ADT/SetVector.h"

namespace kiln {

/// The numbers by which host programs and the runtime refer to things.
struct ProgramTables {
  llvm::SetVector<mlir::Attribute> weights;
  llvm::SetVector<mlir::Attribute> states;
  llvm::SmallVector<mlir::Attribute> sites;
  /// Whether a program calls a function that came with version 3 of the artifact format.
  bool editsInPlace = false;
};

/// Writes a planned program into `module` as the `abi::Entry` named `symbol`.
mlir::LogicalResult emitHostProgram(exec::ProgramOp program, llvm::StringRef symbol,
                                    mlir::ModuleOp module, KernelWriter &kernels,
                                    ProgramTables &tables, mlir::SymbolTable &symbols);

} // namespace kiln
