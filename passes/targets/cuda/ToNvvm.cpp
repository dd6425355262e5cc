#include "passes/targets/cuda/Instructions.h"
#include "passes/targets/cuda/Passes.h"

#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_GPUTONVVMPASS
#include "passes/targets/cuda/Passes.h.inc"

namespace {

struct GpuToNvvmPass : impl::GpuToNvvmPassBase<GpuToNvvmPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    cuda::registerInstructions(registry);
  }

  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    configureGpuToNVVMTypeConverter(types);
    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(types, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    ConversionTarget target(getContext());
    target.addLegalDialect("llvm", "nvvm");
    target.addIllegalDialect("gpu", "cf");
    target.addLegalOp(OperationName("gpu.module", &getContext()));
    if (failed(applyPartialConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace kiln
