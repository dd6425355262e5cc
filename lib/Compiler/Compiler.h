// From imported IR to an artifact. Failures are reported as diagnostics.
#pragma once

#include "lib/Compiler/Backend.h"
#include "lib/Compiler/Precision.h"
#include "lib/Compiler/Tuning.h"

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace kiln {

/// `compile` takes each but `Object`, which `writeObjectFile` makes of an artifact.
enum class Emit : uint8_t { Artifact, Object, IR, Kiln, Exec, Linalg, Llvm, Assembly, Ptx, Dot };

struct CompileOptions {
  Emit emit = Emit::Artifact;
  bool foldsWeights = false, expandsSoftmax = false;
  PrecisionOptions precision;
  TargetOptions target;
  SimplifyPassOptions rewrites;
  /// Files of schedules to follow and to write, where not empty.
  std::string schedules, savedSchedules;
  TuningOptions tuning;
  /// Names the weights file of IR that goes to standard output.
  std::string modelName = "model";
};

/// The dialects and translations that `compile` needs.
void registerCompilerDialects(mlir::DialectRegistry &registry);

/// Takes `module`, in the `ts`, `kiln` or `exec` dialect, through the stages left, and writes what
/// `options` ask for to `path`. The module is used up.
mlir::LogicalResult compile(mlir::ModuleOp module, const CompileOptions &options,
                            llvm::StringRef path);

/// Prints Kiln's rewrites and the user's, which it checks.
mlir::LogicalResult listRewrites(const CompileOptions &options, mlir::MLIRContext &context);

/// What the artifact of a module that `compile` has used up runs on.
std::string describeHardware(mlir::ModuleOp module);

} // namespace kiln
