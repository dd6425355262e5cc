// The passes that take the `ts` dialect to the `kiln` dialect.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

namespace ts {
#define GEN_PASS_DECL
#include "passes/frontend/Passes.h.inc"
} // namespace ts

/// All five passes. They leave a method that is in the `kiln` dialect as it is.
void buildFrontendPipeline(mlir::OpPassManager &passes);

void registerFrontendPasses();

} // namespace kiln
