// The tools' side of include/kiln/plugin.h.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/StringSaver.h"

#include <map>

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

/// Registers a flag for the options of each pass that has been added, for as long as it lives.
class PassFlags {
public:
  explicit PassFlags(llvm::cl::OptionCategory &category);

  /// Gives the passes what the parsed command line says. An error is bad usage.
  llvm::Error read() const;

private:
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver texts{memory};
  /// By the pass's number.
  std::map<size_t, llvm::cl::list<std::string>> flags;
};

/// The schemas of the operators that were added.
llvm::ArrayRef<std::string> addedSchemas();

void appendAddedPasses(mlir::OpPassManager &passes);

} // namespace kiln
