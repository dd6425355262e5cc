// The passes through which Python sees a graph.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/inspection/Passes.h.inc"

void registerInspectionPasses();

} // namespace kiln
