// Locations and diagnostics in the terms of the user's model.
#pragma once

#include "mlir/IR/Diagnostics.h"

namespace kiln {

/// The PyTorch module that `location` is in, such as `encoder.layer.0`. Empty for the root.
llvm::StringRef modulePathOf(mlir::Location location);

/// What a run-time error says of `location`, such as ` (in encoder.layer.0, at model.py:41)`.
std::string describePlace(mlir::Location location);

/// While it lives, prints each diagnostic as `model.py:41:12: error: ...`, followed by the module
/// path and the notes.
class DiagnosticPrinter : public mlir::ScopedDiagnosticHandler {
public:
  DiagnosticPrinter(mlir::MLIRContext *context, llvm::raw_ostream &stream);
};

} // namespace kiln
