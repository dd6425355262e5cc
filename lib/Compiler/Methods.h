#pragma once

#include "lib/Runtime/Manifest_generated.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln {

/// A method's entry in the manifest, from the attributes of Signature.h. Where hand-written IR has
/// none, the outputs form a tuple. Null on failure.
std::unique_ptr<manifest::MethodT> describeMethod(mlir::func::FuncOp method);

} // namespace kiln
