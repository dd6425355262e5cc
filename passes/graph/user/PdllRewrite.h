#pragma once

#include "passes/graph/user/UserRewrite.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

namespace kiln::pdll {

/// Takes a copy of a pattern that PdllFile.cpp has checked.
std::shared_ptr<UserRewrite> makeRewrite(mlir::pdl::PatternOp pattern);

} // namespace kiln::pdll
