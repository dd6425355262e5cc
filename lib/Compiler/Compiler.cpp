#include "lib/Compiler/Compiler.h"

#include "dialects/kiln/Diagnostics.h"
#include "dialects/ts/Ops.h"
#include "lib/Compiler/Folding.h"
#include "lib/Compiler/Packaging.h"
#include "lib/Compiler/ScheduleFile.h"
#include "lib/Import/IRFile.h"
#include "lib/Plugin/Accelerators.h"
#include "lib/Plugin/Dialects.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Support/Progress.h"
#include "passes/exec/Drawing.h"
#include "passes/exec/Passes.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Functions.h"
#include "passes/offload/Passes.h"
#include "passes/precision/Passes.h"
#include "passes/targets/common/Program.h"
#include "passes/targets/cpu/Variants.h"
#include "passes/targets/linalg/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"

using namespace mlir;

namespace kiln {
namespace {

/// Shows each pass as a step, and names one that fails without a message, as a plugin's may.
struct ReportPasses : PassInstrumentation {
  explicit ReportPasses(MLIRContext *context)
      : watcher(context, [this](Diagnostic &diagnostic) {
          hasError |= diagnostic.getSeverity() == DiagnosticSeverity::Error;
          return failure();
        }) {}

  void runBeforePass(Pass *pass, Operation *) override {
    if (!pass->getArgument().empty())
      reportStep("running " + pass->getArgument());
  }

  void runAfterPassFailed(Pass *pass, Operation *op) override {
    if (!hasError)
      op->emitError() << "the pass " << pass->getName() << " failed, and did not say why";
  }

  bool hasError = false;
  ScopedDiagnosticHandler watcher;
};

LogicalResult runPasses(ModuleOp module, function_ref<void(PassManager &)> build) {
  PassManager passes(module->getName());
  passes.addInstrumentation(std::make_unique<ReportPasses>(module.getContext()));
  build(passes);
  return passes.run(module);
}

LogicalResult writeCode(ModuleOp module, const FailureOr<std::string> &code, StringRef path) {
  return failed(code) ? failure()
                      : writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
                          out << *code;
                          return success();
                        });
}

bool namesBytecode(StringRef path) { return path.ends_with_insensitive(".mlirbc"); }

LogicalResult writeIR(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (namesBytecode(path))
    return writeBytecode(module, path);
  // The weights file must not replace the one that kiln-import wrote for the same model.
  return writeText(module, path,
                   options.modelName + (options.emit == Emit::Exec ? ".exec.mlir" : ".core.mlir"));
}

LogicalResult writeLinalg(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (failed(runPasses(module, [&](OpPassManager &passes) {
        passes.addPass(createToLinalgPass({.expandSoftmax = options.expandsSoftmax}));
      })))
    return failure();
  if (namesBytecode(path))
    return writeBytecode(module, path);
  forgetLinesOfIR(module);
  return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
    module.print(out, OpPrintingFlags().enableDebugInfo());
    return success();
  });
}

LogicalResult writeDrawing(ModuleOp module, StringRef path) {
  std::string drawing;
  llvm::raw_string_ostream out(drawing);
  draw(module, out);
  return writeCode(module, std::move(drawing), path);
}

LogicalResult layOutForTarget(ModuleOp module, const CompileOptions &options) {
  return runPasses(module, [&](OpPassManager &passes) {
    backendNamed(options.target.backend).addLayout(passes, options.target, options.rewrites);
  });
}

LogicalResult runCodegen(ModuleOp module) {
  return runPasses(
      module, [&](OpPassManager &passes) { backendOf(exec::targetOf(module)).addCodegen(passes); });
}

LogicalResult writePlanned(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (options.emit == Emit::Exec)
    return writeIR(module, options, path);
  if (options.emit == Emit::Dot)
    return writeDrawing(module, path);
  const Backend &backend = backendOf(exec::targetOf(module));
  if (failed(runCodegen(module)))
    return failure();
  if (options.emit == Emit::Artifact)
    return writeArtifact(module, backend, path);
  CodeForm form = options.emit == Emit::Llvm ? CodeForm::LlvmIr : CodeForm::Assembly;
  return writeCode(module, backend.printKernels(module, form), path);
}

/// Goes on from any point after the layout.
LogicalResult compileLaidOut(ModuleOp module, const CompileOptions &options, StringRef path);

LogicalResult tuneIfAsked(ModuleOp module, const CompileOptions &options) {
  auto finish = [](ModuleOp copy, StringRef file) { return compileLaidOut(copy, {}, file); };
  return options.tuning.seconds > 0 ? tune(module, options.tuning, finish) : success();
}

LogicalResult compileLaidOut(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (failed(runPasses(module, addKernelForming)) ||
      (!options.schedules.empty() && failed(applySchedules(module, options.schedules))))
    return failure();
  if (failed(tuneIfAsked(module, options)))
    return failure();
  // Packing narrows the choice, so it is noted first.
  std::string schedules = options.savedSchedules.empty() ? "" : printSchedules(module);
  if (failed(runPasses(module, addKernelPlanning)) || failed(writePlanned(module, options, path)))
    return failure();
  return schedules.empty() ? success() : writeCode(module, schedules, options.savedSchedules);
}

LogicalResult compileForEach(ArrayRef<std::string> cpus, ModuleOp module,
                             const CompileOptions &options, StringRef path) {
  SmallVector<OwningOpRef<ModuleOp>> copies;
  CompileOptions own = options;
  own.target.peers = options.target.cpu;
  for (const std::string &cpu : cpus) {
    own.target.cpu = cpu;
    ModuleOp copy = *copies.emplace_back(module.clone());
    if (failed(layOutForTarget(copy, own)) || failed(runPasses(copy, [](OpPassManager &passes) {
          addKernelForming(passes);
          passes.addPass(createSchedulePass());
        })))
      return failure();
    own.rewrites.trace = false;
  }
  SmallVector<ModuleOp> modules =
      cpu::distinctVariants(llvm::map_to_vector(copies, [](auto &copy) { return *copy; }));
  if (failed(tuneIfAsked(variantUsedHere(modules), options)))
    return failure();
  for (ModuleOp each : modules)
    if (failed(runPasses(each, addKernelPlanning)))
      return failure();
  FailureOr<Variants> variants = generateVariants(modules, runCodegen);
  if (failed(variants))
    return failure();
  exec::Target least = exec::targetOf(modules.back());
  module->setAttr(exec::kTarget, least);
  return writeArtifact(modules.back(), backendOf(least), path, std::move(*variants));
}

LogicalResult compileGraph(ModuleOp module, CompileOptions options, StringRef path) {
  llvm::Expected<SmallVector<std::string>> cpus =
      cpu::listCpus(options.target.cpu, module.getContext());
  if (!cpus)
    return module.emitError(toString(cpus.takeError()));
  if (cpus->size() > 1 && !backendNamed(options.target.backend).isForGpu())
    return compileForEach(*cpus, module, options, path);
  options.target.cpu = cpus->back();
  return failed(layOutForTarget(module, options)) ? failure()
                                                  : compileLaidOut(module, options, path);
}

/// IR that is laid out has its target and its precision, and flags can change neither.
LogicalResult checkCanResume(ModuleOp module, const CompileOptions &options) {
  auto refuse = [&](const Twine &why) {
    return emitError(UnknownLoc::get(module.getContext())) << "this IR is already " << why;
  };
  if (module->hasAttr(program::kSites))
    return refuse("lowered for a target: give the IR from before --kiln-cpu-codegen or "
                  "--kiln-cuda-codegen, as --emit=exec writes it");
  if (options.emit == Emit::Kiln || options.emit == Emit::Linalg)
    return refuse("laid out for a target, and cannot become a plain graph again");
  exec::Target target = exec::targetOf(module);
  if (!target)
    return refuse("fused, but for no target: run a layout before --kiln-fuse");
  const Backend &backend = backendOf(target);
  if (options.target.isChosen &&
      llvm::expectedToOptional(
          backendNamed(options.target.backend).configure(options.target, module.getContext())) !=
          target)
    return refuse("laid out for --target " + backend.name() + ", on an " +
                  backend.describeHardware(target) +
                  ": give the flags that made it, or none that choose a target");
  if (options.emit == Emit::Ptx && !backend.isForGpu())
    return refuse("laid out for a CPU, and has no PTX");
  auto format = module->getAttrOfType<StringAttr>(precision::kFormat);
  if (options.precision.settings &&
      (!format || format != options.precision.settings->format.name()))
    return refuse("laid out in another precision: give --precision with the model itself");
  if (!options.rewrites.files.empty() || !options.rewrites.disabled.empty() ||
      options.precision.narrow64Bit || !options.precision.samples.empty())
    emitWarning(UnknownLoc::get(module.getContext()),
                "this IR is already laid out, so flags that rewrite the graph change nothing");
  return success();
}

} // namespace

void registerCompilerDialects(DialectRegistry &registry) {
  registry.insert<KilnDialect, ts::TsDialect, exec::ExecDialect, func::FuncDialect>();
  registerAddedDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  for (const Backend *backend : Backends::all())
    backend->registerDialects(registry);
}

LogicalResult compile(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (options.emit == Emit::IR)
    return writeIR(module, options, path);
  if (exec::targetOf(module) || exec::isFused(module))
    return failed(checkCanResume(module, options)) ? failure()
                                                   : compileLaidOut(module, options, path);
  if (failed(runPasses(module, [&](OpPassManager &passes) {
        buildFrontendPipeline(passes);
        if (hasCalls(module))
          passes.addPass(createInlinePass());
        passes.addPass(createSimplifyPass(options.rewrites));
        appendAddedPasses(passes);
        if (!accelerators().empty())
          passes.addPass(createPartitionPass());
        passes.addPass(createOffloadPass());
      })))
    return failure();
  auto forHost = [](ModuleOp graph, StringRef file) { return compileGraph(graph, {}, file); };
  if (failed(applyPrecision(module, options.precision, forHost)) ||
      (options.foldsWeights && failed(foldWeights(module, forHost))))
    return failure();
  if (options.emit == Emit::Kiln)
    return writeIR(module, options, path);
  if (options.emit == Emit::Linalg)
    return writeLinalg(module, options, path);
  return compileGraph(module, options, path);
}

LogicalResult listRewrites(const CompileOptions &options, MLIRContext &context) {
  OwningOpRef<ModuleOp> empty = ModuleOp::create(UnknownLoc::get(&context));
  return runPasses(*empty,
                   [&](auto &passes) { passes.addPass(createSimplifyPass(options.rewrites)); });
}

std::string describeHardware(ModuleOp module) {
  exec::Target target = exec::targetOf(module);
  return backendOf(target).describeHardware(target);
}

} // namespace kiln
