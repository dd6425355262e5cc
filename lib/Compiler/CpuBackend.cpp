#include "lib/Compiler/Backend.h"
#include "passes/targets/cpu/Passes.h"
#include "passes/targets/cpu/Variants.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {
namespace {

class CpuBackend final : public Backend {
public:
  CpuBackend() { declareTargetRewrite(cpu::kWinograd, cpu::kWinogradSummary); }

  StringRef name() const override { return "cpu"; }
  StringRef description() const override { return "A CPU (default)"; }
  bool isForGpu() const override { return false; }
  void registerDialects(DialectRegistry &registry) const override {
    registry.insert<cpu::CpuDialect>();
  }

  llvm::Expected<exec::Target> configure(const TargetOptions &options,
                                         MLIRContext *context) const override {
    llvm::Expected<SmallVector<std::string>> cpus = cpu::listCpus(options.cpu, context);
    if (!cpus)
      return cpus.takeError();
    return cpu::targetAmong(cpus->back(), cpus->size() > 1 ? options.cpu : "", context);
  }

  bool owns(exec::Target target) const override { return isa<cpu::TargetAttr>(target); }

  std::string describeHardware(exec::Target target) const override {
    return cast<cpu::TargetAttr>(target).runsOn().getName().str() + " CPU";
  }

  void addLayout(OpPassManager &passes, const TargetOptions &options,
                 const SimplifyPassOptions &rewrites) const override {
    passes.addPass(
        createCpuLayoutPass({.cpu = options.cpu,
                             .peers = options.peers,
                             .winograd = !llvm::is_contained(rewrites.disabled, cpu::kWinograd),
                             .trace = rewrites.trace}));
  }

  void addCodegen(OpPassManager &passes) const override { addCpuCodegen(passes); }

  FailureOr<std::string> printKernels(ModuleOp module, CodeForm form) const override {
    return generateCode(codeOf(module, program::kCode), cpuOf(module), form);
  }

  FailureOr<DeviceCode> buildDeviceCode(ModuleOp module) const override {
    return DeviceCode{cpuOf(module)};
  }

private:
  static cpu::TargetAttr cpuOf(ModuleOp module) {
    return cast<cpu::TargetAttr>(exec::targetOf(module)).runsOn();
  }
};

const Backends::Add<CpuBackend> registration;

} // namespace
} // namespace kiln
