#pragma once

#include "lib/Import/Export/Archive.h"
#include "lib/Import/Export/Inputs.h"

namespace kiln::pt2 {

/// Makes the method `forward` of the archive's program.
mlir::OwningOpRef<mlir::ModuleOp> translate(const std::shared_ptr<Archive> &archive,
                                            const Signature &signature, mlir::Location location);

} // namespace kiln::pt2
