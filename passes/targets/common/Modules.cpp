#include "passes/targets/common/Modules.h"

#include "passes/targets/common/HostProgram.h"
#include "passes/targets/common/Program.h"

using namespace mlir;

namespace kiln {

template <typename List>
static void resume(List &list, ModuleOp module, StringRef name) {
  if (auto earlier = module->getAttrOfType<ArrayAttr>(name))
    list = List(earlier.begin(), earlier.end());
}

/// Writes `programs` and their kernels into a nested module, and leaves them as declarations.
static LogicalResult emitModule(ModuleOp parent, StringRef name, ArrayRef<exec::ProgramOp> programs,
                                MakeKernelWriter makeWriter, ProgramTables &tables) {
  SymbolTable symbols(parent);
  OpBuilder builder = OpBuilder::atBlockEnd(parent.getBody());
  auto module = ModuleOp::create(builder, parent.getLoc());
  module->setAttr(program::kRole, builder.getStringAttr(name));
  std::unique_ptr<KernelWriter> kernels = makeWriter(module);
  int64_t number = 0;
  for (exec::ProgramOp each : programs) {
    // A method's own name could be any text, or that of a C function.
    std::string symbol = ("kiln_" + name + "_" + Twine(number++)).str();
    if (failed(emitHostProgram(each, symbol, module, *kernels, tables, symbols)))
      return failure();
    each->setAttr(program::kEntry, builder.getStringAttr(symbol));
    each.eraseBody();
    each.setPrivate();
  }
  return success();
}

LogicalResult emitPrograms(ModuleOp module, MakeKernelWriter forMethods,
                           MakeKernelWriter forPreparers) {
  SmallVector<exec::ProgramOp> methods, preparers;
  for (exec::ProgramOp each : module.getOps<exec::ProgramOp>())
    (exec::preparesWeights(each) ? preparers : methods).push_back(each);

  ProgramTables tables;
  if (module->hasAttr(program::kSites)) {
    resume(tables.weights, module, program::kWeights);
    resume(tables.states, module, program::kStates);
    resume(tables.sites, module, program::kSites);
    // The module that began the tables prepares the weights.
    for (exec::ProgramOp each : std::exchange(preparers, {}))
      each.eraseBody();
  }
  if (failed(emitModule(module, program::kCode, methods, forMethods, tables)) ||
      (!preparers.empty() &&
       failed(emitModule(module, program::kPrepareCode, preparers, forPreparers, tables))))
    return failure();
  for (exec::KernelOp kernel : llvm::make_early_inc_range(module.getOps<exec::KernelOp>()))
    kernel.erase();
  Builder builder(module);
  module->setAttr(program::kWeights, builder.getArrayAttr(tables.weights.getArrayRef()));
  module->setAttr(program::kStates, builder.getArrayAttr(tables.states.getArrayRef()));
  module->setAttr(program::kSites, builder.getArrayAttr(tables.sites));
  if (tables.editsInPlace)
    module->setAttr(program::kEditsInPlace, builder.getUnitAttr());
  return success();
}

void handOnTables(ModuleOp from, ModuleOp to) {
  for (StringRef name :
       {program::kWeights, program::kStates, program::kSites, program::kEditsInPlace})
    if (Attribute table = from->getAttr(name))
      to->setAttr(name, table);
}

} // namespace kiln
