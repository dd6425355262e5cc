#pragma once

#include "lib/Import/TorchScript/Arguments.h"

namespace kiln {

struct Translation {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// Whether any of its code was recorded by the tracer.
  bool isTraced;
};

/// Makes a function of each method, with every call inlined and the module tree resolved.
Translation translate(const TorchModel &model, llvm::ArrayRef<BoundMethod> methods,
                      mlir::Location location);

} // namespace kiln
