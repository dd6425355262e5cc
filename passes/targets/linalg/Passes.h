// The way out to other compilers.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/targets/linalg/Passes.h.inc"

void registerLinalgPasses();

} // namespace kiln
