#pragma once

#include "lib/Import/TorchModel.h"

namespace kiln {

/// See `describeModel`.
void describe(const TorchModel &model, mlir::FileLineColLoc file,
              llvm::function_ref<bool(llvm::StringRef)> isSupported, llvm::raw_ostream &out);

} // namespace kiln
