// What kiln-compile and kiln/compiler.h are asked to do.
#pragma once

#include "lib/Compiler/CompileFlags.h"
#include "lib/Import/ImportOptions.h"
#include "lib/Plugin/Plugins.h"

namespace kiln {

struct Job {
  /// Empty for a module that is in memory.
  std::string model;
  std::string output;
  bool verifies = false;
  /// What to verify against. If empty, `model` or the file that it was imported from.
  std::string original;
  /// The libraries of external kernels.
  std::vector<std::string> kernels;
  ImportOptions import;
  CompileOptions options;

  /// `module` is `model`, as it was loaded. It is used up, and failures are diagnostics.
  mlir::LogicalResult run(mlir::ModuleOp module) const;
};

/// Registers the flags for as long as it lives. Make one before parsing the command line.
class JobFlags {
public:
  explicit JobFlags(llvm::cl::OptionCategory &category);

  /// Call it before parsing, since plugins add flags. An error is bad input.
  llvm::Error loadPlugins(int argc, char **argv);
  /// What the parsed command line says. An empty `output` is the default. An error is bad usage.
  llvm::Expected<Job> read(llvm::StringRef model, llvm::StringRef output) const;

private:
  llvm::cl::OptionCategory &category;
  PluginFlag plugins;
  std::optional<PassFlags> passes;
  llvm::cl::opt<bool> verify;
  llvm::cl::opt<std::string> original;
  llvm::cl::list<std::string> kernels;
  ImportFlags import;
  CompileFlags compile;
};

} // namespace kiln
