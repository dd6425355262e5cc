// The dialects that plugins added. A graph may have their ops until it is offloaded.
#pragma once

#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/Operation.h"

namespace kiln {

bool isOfAddedDialect(mlir::Operation *op);
/// Has a context load them with the `kiln` dialect, so that any pass or definition can build them.
void registerAddedDialects(mlir::DialectRegistry &registry);

} // namespace kiln
