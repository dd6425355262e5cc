#include "passes/exec/Passes.h"
#include "passes/targets/common/Modules.h"
#include "passes/targets/cpu/KernelLibrary.h"
#include "passes/targets/cpu/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CPUCODEGENPASS
#include "passes/targets/cpu/Passes.h.inc"

namespace {

llvm::StringSet<> featuresOfMicrokernels(ModuleOp module, cpu::TargetAttr target) {
  llvm::StringSet<> features;
  for (exec::KernelOp kernel : module.getOps<exec::KernelOp>()) {
    SmallVector<StringRef, 2> names;
    if (auto matmul = dyn_cast<cpu::MatmulAttr>(kernel.getScheduleAttr()))
      names = {matmul.getMicrokernel()};
    if (auto attention = dyn_cast<cpu::AttentionAttr>(kernel.getScheduleAttr()))
      names = {attention.getKeys(), attention.getValues()};
    for (StringRef name : exec::preparesWeights(kernel) ? ArrayRef<StringRef>() : names)
      features.insert(cpu::microkernelNamed(name, target).feature);
  }
  return features;
}

struct CpuCodegenPass : impl::CpuCodegenPassBase<CpuCodegenPass> {
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    auto target = dyn_cast_if_present<cpu::TargetAttr>(exec::targetOf(module));
    if (!target)
      return module.emitError("--kiln-cpu-codegen needs a CPU: run --kiln-cpu-layout first");
    if (failed(exec::requireStage(module, exec::Stage::Planned, getArgument())))
      return failure();
    target = cpu::architectureOf(target).requiring(target, featuresOfMicrokernels(module, target));
    module->setAttr(exec::kTarget, target);
    return emitPrograms(
        module, [&](ModuleOp code) { return std::make_unique<cpu::KernelLibrary>(code, target); },
        cpu::KernelLibrary::forHost);
  }
};

} // namespace
} // namespace kiln
