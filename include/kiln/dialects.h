// Kiln's dialects: the ops of `kiln` and of `ts`, and `kiln::Graph`, which builds the former.
#pragma once

#include "dialects/kiln/Graph.h"
#include "dialects/ts/Ops.h"

namespace kiln {

/// Adds the dialects that Kiln's saved IR uses.
void registerDialects(mlir::DialectRegistry &registry);

/// The PyTorch module that an op at `location` came from, such as `encoder.layer.0`. Empty for the
/// root.
llvm::StringRef modulePathOf(mlir::Location location);

/// The parameter that `value` reads, in either dialect. Null for any other value.
ParamOp parameterOf(mlir::Value value);

/// A parameter's elements, dense and row-major, with a byte per `bool`. They live as long as the
/// context. A failure, such as a weights file that is missing, is reported as a diagnostic.
mlir::FailureOr<llvm::ArrayRef<char>> bytesOf(ParamOp param);

/// Gives a parameter a copy of other elements, of its own type. `--weights` still replaces those of
/// one that has names. Fails with a diagnostic if their size is wrong.
mlir::LogicalResult setBytes(ParamOp param, llvm::ArrayRef<char> bytes);

} // namespace kiln
