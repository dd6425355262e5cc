#include "passes/cuda/Passes.h"

#include "passes/cpu/Passes.h"
#include "passes/kernels/Passes.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"

using namespace mlir;

namespace kiln {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/cuda/Passes.h.inc"

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The oldest architecture to run on"),
                           llvm::cl::init("sm_80")};
  Option<bool> tf32{*this, "tf32", llvm::cl::desc("Let f32 matmuls use the tensor cores")};
};

} // namespace

void buildCudaPipeline(OpPassManager &passes, StringRef arch, bool allowsTF32) {
  passes.addPass(createCudaLayoutPass({arch.str()}));
  passes.addPass(createHoistWeightsPass());
  passes.addPass(createCudaHostLayoutPass());
  passes.addPass(createFusePass());
  passes.addPass(createPlanMemoryPass());
  passes.addPass(createCudaCodegenPass({allowsTF32}));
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
        buildCudaPipeline(passes, options.arch, options.tf32);
      });
}

} // namespace kiln
