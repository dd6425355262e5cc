#include "passes/codegen/Modules.h"

#include "passes/codegen/HostProgram.h"
#include "passes/codegen/Program.h"
#include "passes/kernels/Passes.h"

using namespace mlir;

namespace kiln {

/// Writes `functions` and their kernels into a nested module, and leaves them as declarations.
static void emitModule(ModuleOp parent, StringRef name, ArrayRef<func::FuncOp> functions,
                       MakeKernelWriter makeWriter, ProgramTables &tables) {
  SymbolTable symbols(parent);
  OpBuilder builder = OpBuilder::atBlockEnd(parent.getBody());
  auto module = ModuleOp::create(builder, parent.getLoc());
  module->setAttr(program::kRole, builder.getStringAttr(name));
  std::unique_ptr<KernelWriter> kernels = makeWriter(module);
  for (auto [index, constFunction] : llvm::enumerate(functions)) {
    func::FuncOp function = constFunction;
    // A method's own name could be any text, or that of a C function.
    std::string symbol = ("kiln_" + name + "_" + Twine(index)).str();
    emitHostProgram(function, symbol, module, *kernels, tables, symbols);
    function->setAttr(program::kEntry, builder.getStringAttr(symbol));
    function.eraseBody();
    function.setPrivate();
  }
}

LogicalResult emitPrograms(ModuleOp module, StringRef pass, MakeKernelWriter forMethods,
                           MakeKernelWriter forPreparers) {
  SmallVector<func::FuncOp> methods, preparers, kernels;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(plan::kKernel))
      kernels.push_back(function);
    else if (function->hasAttr(plan::kArena))
      (function->hasAttr(plan::kPrepare) ? preparers : methods).push_back(function);
    else
      return function.emitError() << "--" << pass << " needs a plan: run --kiln-plan-memory first";
  }

  ProgramTables tables;
  emitModule(module, program::kCode, methods, forMethods, tables);
  if (!preparers.empty())
    emitModule(module, program::kPrepareCode, preparers, forPreparers, tables);
  for (func::FuncOp kernel : kernels)
    kernel.erase();
  Builder builder(module);
  module->setAttr(program::kWeights, builder.getArrayAttr(tables.weights.getArrayRef()));
  module->setAttr(program::kStates, builder.getArrayAttr(tables.states.getArrayRef()));
  module->setAttr(program::kSites, builder.getArrayAttr(tables.sites));
  return success();
}

} // namespace kiln
