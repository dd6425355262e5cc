#pragma once

#include "dialects/exec/Ops.h"
#include "lib/Compiler/MachineCode.h"
#include "lib/Runtime/Manifest_generated.h"
#include "lib/Support/Registry.h"
#include "passes/graph/Passes.h"

namespace kiln {

struct TargetOptions {
  /// A `Backend`'s name.
  std::string backend = "cpu";
  /// As `--cpu` has it, which may list several.
  std::string cpu = "native";
  /// That list, while `cpu` is one of several.
  std::string peers;
  std::string gpuArch = "sm_80";
  bool allowsTF32 = false;
  /// Whether the user chose any of the above. If not, `exec` IR keeps its own target.
  bool isChosen = false;
};

/// What runs the kernels, in the form that an artifact holds.
struct DeviceCode {
  /// Runs the host programs.
  cpu::TargetAttr cpu;
  /// Null if that CPU runs the kernels too.
  std::unique_ptr<manifest::GpuT> gpu;
};

/// A value of `--target`: the steps that depend on it, from a graph to code. Each adds itself to
/// `Backends`.
class Backend {
public:
  virtual ~Backend() = default;

  virtual llvm::StringRef name() const = 0;
  virtual llvm::StringRef description() const = 0;
  virtual bool isForGpu() const = 0;
  virtual void registerDialects(mlir::DialectRegistry &registry) const = 0;

  virtual llvm::Expected<exec::Target> configure(const TargetOptions &options,
                                                 mlir::MLIRContext *context) const = 0;
  /// Whether `configure` can give `target`.
  virtual bool owns(exec::Target target) const = 0;
  /// What its artifacts run on, such as `NVIDIA GPU of sm_80 or later`.
  virtual std::string describeHardware(exec::Target target) const = 0;

  /// These two go on either side of the passes that all targets share.
  virtual void addLayout(mlir::OpPassManager &passes, const TargetOptions &options,
                         const SimplifyPassOptions &rewrites) const = 0;
  virtual void addCodegen(mlir::OpPassManager &passes) const = 0;

  /// These two take a module that has been through code generation.
  virtual mlir::FailureOr<std::string> printKernels(mlir::ModuleOp module, CodeForm form) const = 0;
  virtual mlir::FailureOr<DeviceCode> buildDeviceCode(mlir::ModuleOp module) const = 0;
};

using Backends = Registry<Backend>;

inline const Backend &backendNamed(llvm::StringRef name) {
  return **std::ranges::find(Backends::all(), name, &Backend::name);
}

inline const Backend &backendOf(exec::Target target) {
  return **llvm::find_if(Backends::all(), [&](const Backend *each) { return each->owns(target); });
}

} // namespace kiln
