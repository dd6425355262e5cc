// Passes that hand parts of a graph to the accelerators that plugins added.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/offload/Passes.h.inc"

void registerOffloadPasses();

} // namespace kiln
