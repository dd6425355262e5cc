#include "passes/targets/cuda/Passes.h"

#include "passes/exec/Passes.h"
#include "passes/targets/cpu/Passes.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"

using namespace mlir;

namespace kiln {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/targets/cuda/Passes.h.inc"

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The oldest architecture to run on"),
                           llvm::cl::init("sm_80")};
  Option<bool> tf32{*this, "tf32", llvm::cl::desc("Let f32 matmuls use the tensor cores")};
};

} // namespace

void addCudaCodegen(OpPassManager &passes) {
  passes.addPass(createCudaCodegenPass());
  lowerToLlvm(passes.nest<ModuleOp>());

  OpPassManager &kernels = passes.nest("gpu.module");
  lowerLoopsToLlvm(kernels);
  kernels.addPass(createGpuToNvvmPass());
  kernels.addPass(createReconcileUnrealizedCastsPass());
}

void registerCudaPasses() {
  registerPasses();
  PassPipelineRegistration<PipelineOptions>(
      "kiln-to-cuda", "Compile a graph of core ops for an NVIDIA GPU, down to the NVVM dialect",
      [](OpPassManager &passes, const PipelineOptions &options) {
        passes.addPass(createCudaLayoutPass({.arch = options.arch, .tf32 = options.tf32}));
        addKernelForming(passes);
        addKernelPlanning(passes);
        addCudaCodegen(passes);
      });
  PassPipelineRegistration<>("kiln-cuda-host-layout",
                             "Does nothing, and is kept for the scripts that name it",
                             [](OpPassManager &) {});
}

} // namespace kiln
