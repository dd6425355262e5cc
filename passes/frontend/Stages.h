// What the front end's passes expect of a module, and the steps that several of them take.
#pragma once

#include "dialects/ts/Ops.h"
#include "dialects/ts/expansion/Expansion.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::ts {

/// The methods that are still in the `ts` dialect.
llvm::SmallVector<mlir::func::FuncOp> methodsOf(mlir::ModuleOp module);

bool isInferred(mlir::ModuleOp module);
/// Succeeds where type inference has run; else names its flag.
mlir::LogicalResult requireInferred(mlir::ModuleOp module, llvm::StringRef pass);

/// Runs `work`, and reports a `Refusal` that it throws as an error at `op`.
mlir::LogicalResult reportingRefusals(mlir::Operation *op, llvm::function_ref<void()> work);

/// Gives `method` a new body, and the type that goes with it.
void replaceBody(mlir::func::FuncOp method, std::unique_ptr<mlir::Block> body);

/// Erases the literals and the reads of parameters that nothing uses.
void eraseUnusedLiterals(mlir::func::FuncOp method);

/// Merges tied parameters, and has each method read each parameter once, at its start.
void mergeTiedParameters(mlir::ModuleOp module);

} // namespace kiln::ts
