#pragma once

#include "lib/Import/TorchScript/TorchModel.h"

namespace kiln {

/// See `describeModel`.
void describe(const TorchModel &model, mlir::FileLineColLoc file, llvm::raw_ostream &out);

} // namespace kiln
