// Reads a model into the `ts` dialect. Failures are reported as diagnostics on the context.
#pragma once

#include "lib/Import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Imports a TorchScript or torch.export file. Parameters point at the loaded storage, which
/// `context` keeps alive.
mlir::OwningOpRef<mlir::ModuleOp> importModel(llvm::StringRef path, const ImportOptions &options,
                                              mlir::MLIRContext &context);

/// Reads such a file, or text or bytecode IR; `-` is IR on standard input. Saved IR has its
/// signature already, so of `options` only the bounds may be set.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(llvm::StringRef path, const ImportOptions &options,
                                            mlir::MLIRContext &context);

/// The same for IR that is in memory.
mlir::OwningOpRef<mlir::ModuleOp> adoptIR(mlir::OwningOpRef<mlir::ModuleOp> module,
                                          const ImportOptions &options);

/// Prints a file's methods, their arguments, the operators that Kiln lacks, and a command that
/// compiles it.
mlir::LogicalResult describeModel(llvm::StringRef path, mlir::MLIRContext &context,
                                  llvm::raw_ostream &out);

} // namespace kiln
