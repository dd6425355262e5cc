#include "passes/cpu/HostProgram.h"
#include "passes/cpu/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/kernels/Passes.h"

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

/// Writes `functions` and their kernels into a nested module, and leaves them as declarations.
void emitModule(ModuleOp parent, StringRef name, ArrayRef<func::FuncOp> functions,
                const cpu::Target &target, cpu::ProgramTables &tables) {
  SymbolTable symbols(parent);
  OpBuilder builder = OpBuilder::atBlockEnd(parent.getBody());
  auto module = ModuleOp::create(builder, parent.getLoc());
  module->setAttr(program::kRole, builder.getStringAttr(name));
  cpu::KernelLibrary kernels(module, target);
  for (auto [index, constFunction] : llvm::enumerate(functions)) {
    func::FuncOp function = constFunction;
    // A method's own name could be any text, or that of a C function.
    std::string symbol = ("kiln_" + name + "_" + Twine(index)).str();
    cpu::emitHostProgram(function, symbol, module, kernels, tables, symbols);
    function->setAttr(program::kEntry, builder.getStringAttr(symbol));
    function.eraseBody();
    function.setPrivate();
  }
}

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

    SmallVector<func::FuncOp> methods, preparers, kernels;
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      if (function->hasAttr(plan::kKernel))
        kernels.push_back(function);
      else if (function->hasAttr(plan::kArena))
        (function->hasAttr(plan::kPrepare) ? preparers : methods).push_back(function);
      else
        return function.emitError("--kiln-cpu-codegen needs a plan: run --kiln-plan-memory first");
    }

    cpu::ProgramTables tables;
    emitModule(module, program::kCode, methods, *target, tables);
    if (!preparers.empty())
      emitModule(module, program::kPrepareCode, preparers, cpu::Target::baseline(), tables);
    for (func::FuncOp kernel : kernels)
      kernel.erase();
    Builder builder(module);
    module->setAttr(program::kWeights, builder.getArrayAttr(tables.weights.getArrayRef()));
    module->setAttr(program::kStates, builder.getArrayAttr(tables.states.getArrayRef()));
    module->setAttr(program::kSites, builder.getArrayAttr(tables.sites));
    return success();
  }
};

} // namespace
} // namespace kiln
