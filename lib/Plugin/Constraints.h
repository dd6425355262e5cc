// The constraints that plugins have added for PDLL.
#pragma once

#include "mlir/IR/ValueRange.h"
#include "llvm/ADT/StringMap.h"

#include <functional>

namespace kiln {

using AddedConstraint = std::function<bool(mlir::ValueRange, llvm::ArrayRef<mlir::Attribute>)>;

const llvm::StringMap<AddedConstraint> &addedConstraints();

} // namespace kiln
