// The compiler's stage that narrows dtypes, and its flags.
#pragma once

#include "lib/Compiler/ErrorBound.h"
#include "passes/precision/Settings.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace kiln {

struct PrecisionOptions {
  /// Unset, the model keeps its own dtypes.
  std::optional<precision::Settings> settings;
  /// Tensor files to calibrate on.
  std::vector<std::string> samples;
  /// The user's, or else the format's.
  ErrorBound bound;
  /// Whether the samples must meet that, or only give ranges.
  bool fitsToBound = true;
  bool narrow64Bit = false;
};

/// On `scaledError`, where the user gives none.
inline double usualBoundFor(precision::Format format) {
  return format.bits == 8 ? 0.1 : format.bits == 4 ? 0.4 : 0.01;
}

/// Writes an artifact for this machine's CPU from a graph of core ops, which it uses up.
using CompileForHost =
    llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp, llvm::StringRef path)>;

/// Applies `options` to a simplified graph of core ops, and reports what it did.
mlir::LogicalResult applyPrecision(mlir::ModuleOp module, const PrecisionOptions &options,
                                   CompileForHost compileForHost);

/// Registers the flags for as long as it lives. Make one before parsing the command line.
class PrecisionFlags {
public:
  explicit PrecisionFlags(llvm::cl::OptionCategory &category);

  /// What the parsed command line says. An error is bad usage.
  llvm::Expected<PrecisionOptions> read(bool isVerifying) const;

private:
  llvm::Error readBound(PrecisionOptions &options, bool isVerifying) const;

  llvm::cl::opt<std::string> precision;
  llvm::cl::opt<std::string> keepOutputDType;
  llvm::cl::list<std::string> fp32Ops;
  llvm::cl::list<std::string> halfOps;
  llvm::cl::list<std::string> fp32Modules;
  llvm::cl::list<std::string> halfModules;
  llvm::cl::list<std::string> samples;
  llvm::cl::opt<double> maxError;
  llvm::cl::opt<double> maxRmsError;
  llvm::cl::opt<bool> narrow64Bit;
};

} // namespace kiln
