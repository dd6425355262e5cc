#include "lib/Compiler/Compiler.h"

#include "dialects/ts/Ops.h"
#include "lib/Compiler/MachineCode.h"
#include "lib/Compiler/Packaging.h"
#include "lib/Import/IRFile.h"
#include "passes/cpu/Passes.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/linalg/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

using namespace mlir;

namespace kiln {
namespace {

LogicalResult runPasses(ModuleOp module, function_ref<void(OpPassManager &)> build) {
  PassManager passes(module->getName());
  build(passes);
  return passes.run(module);
}

/// The module of machine-level code that has `role`, or null.
ModuleOp codeOf(ModuleOp module, StringRef role) {
  for (ModuleOp nested : module.getOps<ModuleOp>())
    if (auto name = nested->getAttrOfType<StringAttr>(program::kRole); name && name == role)
      return nested;
  return nullptr;
}

LogicalResult writeCpuCode(ModuleOp module, const cpu::Target &target, CodeForm form,
                           StringRef path) {
  FailureOr<std::string> code = generateCode(codeOf(module, program::kCode), target, form);
  if (failed(code))
    return failure();
  if (form != CodeForm::SharedObject)
    return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
      out << *code;
      return success();
    });
  FailureOr<std::string> prepareCode = std::string();
  if (ModuleOp prepare = codeOf(module, program::kPrepareCode))
    prepareCode = generateCode(prepare, cpu::Target::baseline(), form);
  return failed(prepareCode) ? failure() : writeArtifact(module, target, *code, *prepareCode, path);
}

LogicalResult writeLinalg(ModuleOp module, StringRef path) {
  if (failed(runPasses(module, [](auto &passes) { passes.addPass(createToLinalgPass()); })))
    return failure();
  return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
    module.print(out);
    return success();
  });
}

/// Takes a graph of core ops to machine code.
LogicalResult compileForCpu(ModuleOp module, const CompileOptions &options, StringRef path) {
  llvm::Expected<cpu::Target> target = cpu::Target::named(options.cpu);
  if (!target)
    return emitError(UnknownLoc::get(module.getContext()), toString(target.takeError()));
  if (failed(runPasses(module, [&](auto &passes) { buildCpuPipeline(passes, options.cpu); })))
    return failure();
  CodeForm form = options.emit == Emit::Llvm       ? CodeForm::LlvmIr
                  : options.emit == Emit::Assembly ? CodeForm::Assembly
                                                   : CodeForm::SharedObject;
  return writeCpuCode(module, *target, form, path);
}

} // namespace

void registerCompilerDialects(DialectRegistry &registry) {
  registry.insert<KilnDialect, ts::TsDialect, func::FuncDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

LogicalResult compile(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (failed(runPasses(module, [](OpPassManager &passes) {
        buildFrontendPipeline(passes);
        passes.addPass(createSimplifyPass());
      })))
    return failure();
  auto forHost = [](ModuleOp trial, StringRef file) { return compileForCpu(trial, {}, file); };
  if (failed(applyPrecision(module, options.precision, forHost)))
    return failure();
  if (options.emit == Emit::Kiln)
    return writeText(module, path, "model");
  if (options.emit == Emit::Linalg)
    return writeLinalg(module, path);
  return compileForCpu(module, options, path);
}

} // namespace kiln
