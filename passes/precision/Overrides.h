// What the user says of kinds of op and of modules.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {
enum class PrecisionClass : uint8_t;
} // namespace kiln

namespace kiln::precision {

/// An elementwise op's kind is its function, such as `tanh`; any other's is its name, such as
/// `matmul`.
llvm::StringRef kindOf(mlir::Operation *op);

struct Overrides {
  std::vector<std::string> fp32Ops;
  std::vector<std::string> halfOps;
  /// Module paths, each with all below it. `*` stands for one part of a path.
  std::vector<std::string> fp32Modules;
  std::vector<std::string> halfModules;

  /// Reports an unknown kind, a path that matches no op, and a name that is in both lists.
  mlir::LogicalResult verify(mlir::ModuleOp module) const;

  PrecisionClass classOf(mlir::Operation *op) const;

  enum class Verdict : uint8_t { None, Fp32, Half };
  /// What the longest path that matches says.
  Verdict verdictOn(mlir::Operation *op) const;
};

} // namespace kiln::precision
