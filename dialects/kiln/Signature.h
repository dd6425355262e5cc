// The attributes that describe a method to its callers. Both dialects use them.
#pragma once

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace kiln::signature {

/// On an argument: the user's name for the input, a string.
inline constexpr llvm::StringLiteral kName = "kiln.name";
/// On an argument: what it binds in the model's signature, such as `batch.ids`.
inline constexpr llvm::StringLiteral kPath = "kiln.path";
/// On an argument that stands for a Python scalar: `int`, `float` or `bool`.
inline constexpr llvm::StringLiteral kKind = "kiln.kind";
/// On a result that is not an output but the new value of an input: the input's index. Such
/// results follow the outputs.
inline constexpr llvm::StringLiteral kWrites = "kiln.writes";

/// On a method: how its results nest. A leaf is one of the strings `tensor`, `int`, `float`,
/// `bool` and `none`, and each but `none` takes the next result. Anything else is a dictionary
/// with a `kind` (`tuple`, `list` or `dict`), `items`, and for a dict or a named tuple `keys`.
inline constexpr llvm::StringLiteral kNesting = "kiln.nesting";

/// On a method: the names of the model's arguments that can be given by position.
inline constexpr llvm::StringLiteral kArguments = "kiln.arguments";
/// On a method: a dictionary from the path of an argument that is no input to the value that it was
/// fixed as, a string such as `2.5` or `None`.
inline constexpr llvm::StringLiteral kFixed = "kiln.fixed";

/// On the module: a dictionary from a named size to `array<i64: MIN, MAX>`.
inline constexpr llvm::StringLiteral kBounds = "kiln.bounds";

/// Hand-written IR may name no inputs, which are then `input0`, `input1`, ...
std::string inputName(mlir::FunctionOpInterface method, unsigned index);

/// The values that a named size may take.
struct Range {
  int64_t min = 0;
  int64_t max = INT64_MAX;
};
Range rangeOf(mlir::FunctionOpInterface method, llvm::StringRef size);

/// Checks that each result with `kWrites` fits the input that it names.
mlir::LogicalResult verifyWrites(mlir::FunctionOpInterface method);

} // namespace kiln::signature
