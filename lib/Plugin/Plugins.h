// The tools' side of include/kiln/plugin.h.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace kiln {

/// Registers `--plugin` and `--extern` for as long as it lives.
class PluginFlag {
public:
  explicit PluginFlag(llvm::cl::OptionCategory &category);

  /// Call it before parsing the command line, to which a plugin may add. An error is bad input.
  llvm::Error load(int argc, char **argv) const;

private:
  llvm::cl::list<std::string> paths, externs;
};

/// The schemas of the operators that were added.
llvm::ArrayRef<std::string> addedSchemas();

void appendAddedPasses(mlir::OpPassManager &passes);

} // namespace kiln
