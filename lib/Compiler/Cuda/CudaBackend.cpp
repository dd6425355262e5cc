#include "lib/Compiler/Backend.h"
#include "lib/Compiler/Cuda/GpuCode.h"
#include "passes/targets/cpu/Variants.h"
#include "passes/targets/cuda/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {
namespace {

class CudaBackend final : public Backend {
public:
  explicit CudaBackend(bool isSimulated) : isSimulated(isSimulated) {}

  StringRef name() const override { return isSimulated ? "cuda-sim" : "cuda"; }
  StringRef description() const override {
    return isSimulated ? "That GPU's kernels, simulated and checked on a CPU" : "An NVIDIA GPU";
  }
  bool isForGpu() const override { return true; }
  void registerDialects(DialectRegistry &registry) const override {
    registry.insert<cuda::CudaDialect>();
    registerGpuTranslations(registry);
  }

  llvm::Expected<exec::Target> configure(const TargetOptions &options,
                                         MLIRContext *context) const override {
    llvm::Expected<SmallVector<std::string>> cpus = cpu::listCpus(options.cpu, context);
    if (!cpus)
      return cpus.takeError();
    return cuda::targetNamed(options.gpuArch, options.allowsTF32, cpus->back(), isSimulated,
                             context);
  }

  bool owns(exec::Target target) const override {
    auto gpu = dyn_cast<cuda::TargetAttr>(target);
    return gpu && gpu.getSimulated() == isSimulated;
  }

  std::string describeHardware(exec::Target target) const override {
    auto gpu = cast<cuda::TargetAttr>(target);
    return isSimulated
               ? backendOf(gpu.getCpu()).describeHardware(gpu.getCpu())
               : "NVIDIA GPU of " + gpu.architecture() + (gpu.getExact() ? "" : " or later");
  }

  void addLayout(OpPassManager &passes, const TargetOptions &options,
                 const SimplifyPassOptions &) const override {
    passes.addPass(createCudaLayoutPass({.arch = options.gpuArch,
                                         .tf32 = options.allowsTF32,
                                         .simulator = isSimulated ? options.cpu : "",
                                         .host = options.cpu}));
  }

  void addCodegen(OpPassManager &passes) const override { addCudaCodegen(passes); }

  FailureOr<std::string> printKernels(ModuleOp module, CodeForm form) const override {
    return form == CodeForm::LlvmIr ? generateGpuIr(module) : generatePtx(module);
  }

  FailureOr<DeviceCode> buildDeviceCode(ModuleOp module) const override {
    std::unique_ptr<manifest::GpuT> gpu = packageGpuCode(module);
    if (!gpu)
      return failure();
    return DeviceCode{cast<cuda::TargetAttr>(exec::targetOf(module)).getCpu(), std::move(gpu)};
  }

private:
  bool isSimulated;
};

const Backends::Add<CudaBackend> onGpu(/*isSimulated=*/false);
const Backends::Add<CudaBackend> inSimulator(/*isSimulated=*/true);

} // namespace
} // namespace kiln
