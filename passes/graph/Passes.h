// Passes from the `kiln` dialect to itself that serve every back end.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/graph/Passes.h.inc"

void registerGraphPasses();

/// Lets `--kiln-simplify` list, and take the name of, a rewrite that a target applies later.
void declareTargetRewrite(llvm::StringRef name, llvm::StringRef summary);

/// Succeeds where `module` is a graph of core ops; else names the flag that is missing.
mlir::LogicalResult requireGraph(mlir::ModuleOp module, llvm::StringRef pass);

} // namespace kiln
