// The CPUs of an artifact that has code for several.
#pragma once

#include "passes/targets/cpu/Dialect.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::cpu {

/// The different CPUs in a list such as `haswell,znver4` or `portable`, the most capable first.
llvm::Expected<llvm::SmallVector<std::string>> listCpus(llvm::StringRef list,
                                                        mlir::MLIRContext *context);

/// The CPU `name`, as one of the list `peers`. That may be empty.
llvm::Expected<TargetAttr> targetAmong(llvm::StringRef name, llvm::StringRef peers,
                                       mlir::MLIRContext *context);

/// Those of the scheduled modules that a machine can tell apart, in the order in which it should
/// try them. Of those that it cannot, the last stays.
llvm::SmallVector<mlir::ModuleOp> distinctVariants(llvm::ArrayRef<mlir::ModuleOp> modules);

/// The maker whose CPUs alone should use `target`, because one of `later` serves the rest.
llvm::StringRef reservedFor(TargetAttr target, llvm::ArrayRef<TargetAttr> later);

} // namespace kiln::cpu
