// From imported IR to an artifact. Failures are reported as diagnostics.
#pragma once

#include "lib/Compiler/Precision.h"
#include "passes/graph/Passes.h"

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace kiln {

enum class Emit : uint8_t { Artifact, Kiln, Linalg, Llvm, Assembly, Ptx, Dot };
enum class TargetKind : uint8_t { Cpu, Cuda, CudaSim };

struct CompileOptions {
  std::string cpu = "native";
  Emit emit = Emit::Artifact;
  PrecisionOptions precision;
  TargetKind target = TargetKind::Cpu;
  std::string gpuArch = "sm_80";
  bool allowsTF32 = false;
  SimplifyPassOptions rewrites;
  /// Names the weights file of IR that goes to standard output.
  std::string modelName = "model";
};

/// The dialects and translations that `compile` needs.
void registerCompilerDialects(mlir::DialectRegistry &registry);

/// Takes `module`, in the `ts` or the `kiln` dialect, through every stage, and writes what
/// `options` ask for to `path`. The module is used up.
mlir::LogicalResult compile(mlir::ModuleOp module, const CompileOptions &options,
                            llvm::StringRef path);

/// Prints Kiln's rewrites and the user's, which it checks.
mlir::LogicalResult listRewrites(const CompileOptions &options, mlir::MLIRContext &context);

/// What an artifact made with `options` runs on, such as `x86-64-v3 CPU`.
std::string describeHardware(const CompileOptions &options);

} // namespace kiln
