#include "passes/codegen/Modules.h"
#include "passes/cpu/KernelLibrary.h"
#include "passes/cpu/Passes.h"
#include "passes/graph/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CPUCODEGENPASS
#include "passes/cpu/Passes.h.inc"

namespace {

struct CpuCodegenPass : impl::CpuCodegenPassBase<CpuCodegenPass> {
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    if (failed(requireGraph(module, getArgument())))
      return failure();
    auto name = module->getAttrOfType<StringAttr>(program::kCpu);
    if (!name)
      return module.emitError("--kiln-cpu-codegen needs a CPU: run --kiln-cpu-layout first");
    llvm::Expected<cpu::Target> target = cpu::Target::named(name);
    if (!target)
      return module.emitError(toString(target.takeError()));

    return emitPrograms(
        module, getArgument(),
        [&](ModuleOp code) { return std::make_unique<cpu::KernelLibrary>(code, *target); },
        cpu::KernelLibrary::forBaseline);
  }
};

} // namespace
} // namespace kiln
