#include "passes/targets/cpu/Passes.h"

#include "passes/exec/Passes.h"
#include "passes/graph/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace kiln {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/targets/cpu/Passes.h.inc"

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> cpu{*this, "cpu", llvm::cl::desc("The CPU to compile for"),
                          llvm::cl::init("native")};
  Option<bool> winograd{*this, "winograd", llvm::cl::desc("Use Winograd's method"),
                        llvm::cl::init(true)};
};

} // namespace

void addCpuCodegen(OpPassManager &passes) {
  passes.addPass(createCpuCodegenPass());
  lowerToLlvm(passes.nest<ModuleOp>());
}

void lowerLoopsToLlvm(OpPassManager &code) {
  code.addPass(createCSEPass());
  code.addPass(createConvertVectorToLLVMPass());
  // The kernels in a `gpu.module` run to their end.
  if (code.getOpName() == ModuleOp::getOperationName())
    code.addPass(createAddPollsPass());
  code.addPass(createSCFToControlFlowPass());
  code.addPass(createConvertMathToLLVMPass());
  code.addPass(createArithToLLVMConversionPass());
  code.addPass(createUBToLLVMConversionPass());
}

void lowerToLlvm(OpPassManager &code) {
  lowerLoopsToLlvm(code);
  code.addPass(createConvertControlFlowToLLVMPass());
  code.addPass(createConvertFuncToLLVMPass());
  code.addPass(createReconcileUnrealizedCastsPass());
}

void registerCpuPasses() {
  registerPasses();
  declareTargetRewrite(cpu::kWinograd, cpu::kWinogradSummary);
  PassPipelineRegistration<PipelineOptions>(
      "kiln-to-cpu", "Compile a graph of core ops for a CPU, down to the LLVM dialect",
      [](OpPassManager &passes, const PipelineOptions &options) {
        passes.addPass(createCpuLayoutPass({.cpu = options.cpu, .winograd = options.winograd}));
        addKernelForming(passes);
        addKernelPlanning(passes);
        addCpuCodegen(passes);
      });
}

} // namespace kiln
