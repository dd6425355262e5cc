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
    target = cpu::requiredBy(module);
    module->setAttr(exec::kTarget, target);
    return emitPrograms(
        module, [&](ModuleOp code) { return std::make_unique<cpu::KernelLibrary>(code, target); },
        cpu::KernelLibrary::forHost);
  }
};

} // namespace
} // namespace kiln
