#pragma once

#include "lib/Compiler/Compiler.h"
#include "lib/Support/Arguments.h"

namespace kiln {

/// Registers the flags for as long as it lives. Make one before parsing the command line.
class CompileFlags {
public:
  explicit CompileFlags(llvm::cl::OptionCategory &category);

  /// What the parsed command line says. An error is bad usage.
  llvm::Expected<CompileOptions> read(bool isVerifying) const;

private:
  llvm::Error readTarget(CompileOptions &options) const;

  Choice<Emit> emit;
  llvm::cl::opt<bool> foldWeights;
  llvm::cl::opt<bool> expandSoftmax;
  Choice<const Backend *> target;
  llvm::cl::opt<std::string> cpu;
  llvm::cl::opt<std::string> gpuArch;
  llvm::cl::opt<bool> tf32;
  llvm::cl::opt<std::string> schedules;
  llvm::cl::opt<std::string> savedSchedules;
  llvm::cl::opt<double> tune;
  PrecisionFlags precision;
  llvm::cl::list<std::string> rewriteFiles;
  llvm::cl::list<std::string> disabledRewrites;
  llvm::cl::opt<bool> traceRewrites;
  llvm::cl::opt<bool> listRewrites;
};

} // namespace kiln
