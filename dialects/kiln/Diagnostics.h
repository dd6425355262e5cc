// Locations and diagnostics in the terms of the user's model.
#pragma once

#include "mlir/IR/Diagnostics.h"

namespace kiln {

/// The PyTorch module that `location` is in, such as `encoder.layer.0`. Empty for the root.
llvm::StringRef modulePathOf(mlir::Location location);

/// What a run-time error says of `location`, such as ` (in encoder.layer.0, at model.py:41)`.
std::string describePlace(mlir::Location location);

/// An op of text IR has its place in the model, which is all that it prints, and also its `line`.
mlir::Location withLineOfIR(mlir::Location location, mlir::FileLineColLoc line);
/// Adds a note on that line to an error.
void noteLineOfIR(mlir::Diagnostic &diagnostic);
/// Before IR is written again.
void forgetLinesOfIR(mlir::Operation *root);

/// While it lives, prints each diagnostic as `model.py:41:12: error: ...`, followed by the module
/// path and the notes.
class DiagnosticPrinter : public mlir::ScopedDiagnosticHandler {
public:
  DiagnosticPrinter(mlir::MLIRContext *context, llvm::raw_ostream &stream);
};

} // namespace kiln
