#include "lib/Compiler/Compiler.h"

#include "dialects/ts/Ops.h"
#include "lib/Compiler/GpuCode.h"
#include "lib/Compiler/MachineCode.h"
#include "lib/Compiler/Packaging.h"
#include "lib/Import/IRFile.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Support/Progress.h"
#include "passes/cpu/Passes.h"
#include "passes/cuda/Passes.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Drawing.h"
#include "passes/linalg/Passes.h"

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

struct DrawAfterFusion : PassInstrumentation {
  explicit DrawAfterFusion(std::string &drawing) : out(drawing) {}

  void runAfterPass(Pass *pass, Operation *module) override {
    if (pass->getArgument() == "kiln-fuse")
      draw(cast<ModuleOp>(module), out);
  }

  llvm::raw_string_ostream out;
};

LogicalResult runPasses(ModuleOp module, function_ref<void(PassManager &)> build) {
  PassManager passes(module->getName());
  passes.addInstrumentation(std::make_unique<ReportPasses>(module.getContext()));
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

LogicalResult writeCode(ModuleOp module, const FailureOr<std::string> &code, StringRef path) {
  return failed(code) ? failure()
                      : writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
                          out << *code;
                          return success();
                        });
}

/// `cpu` runs the host programs.
LogicalResult linkArtifact(ModuleOp module, const cpu::Target &cpu, StringRef path,
                           std::unique_ptr<manifest::GpuT> gpu = nullptr) {
  reportStep("generating machine code");
  FailureOr<std::string> code =
      generateCode(codeOf(module, program::kCode), cpu, CodeForm::SharedObject);
  FailureOr<std::string> prepareCode = std::string();
  if (ModuleOp prepare = codeOf(module, program::kPrepareCode))
    prepareCode = generateCode(prepare, cpu::Target::baseline(), CodeForm::SharedObject);
  if (failed(code) || failed(prepareCode))
    return failure();
  reportStep("preparing and writing the weights");
  return writeArtifact(module, cpu, *code, *prepareCode, std::move(gpu), path);
}

LogicalResult writeGraph(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (path.ends_with(".mlirbc"))
    return writeBytecode(module, path);
  // The weights file must not replace the one that kiln-import wrote for the same model.
  return writeText(module, path, options.modelName + ".core.mlir");
}

LogicalResult writeLinalg(ModuleOp module, StringRef path) {
  if (failed(runPasses(module, [](auto &passes) { passes.addPass(createToLinalgPass()); })))
    return failure();
  return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
    module.print(out);
    return success();
  });
}

LogicalResult writeDrawing(ModuleOp module, const CompileOptions &options, StringRef path) {
  std::string drawing;
  if (failed(runPasses(module, [&](PassManager &passes) {
        passes.addInstrumentation(std::make_unique<DrawAfterFusion>(drawing));
        if (options.target == TargetKind::Cpu)
          buildCpuPipeline(passes, options.cpu);
        else
          buildCudaPipeline(passes, options.gpuArch, options.allowsTF32);
      })))
    return failure();
  return writeCode(module, std::move(drawing), path);
}

/// Takes a graph of core ops to machine code.
LogicalResult compileForCpu(ModuleOp module, const CompileOptions &options, StringRef path) {
  llvm::Expected<cpu::Target> target = cpu::Target::named(options.cpu);
  if (!target)
    return emitError(UnknownLoc::get(module.getContext()), toString(target.takeError()));
  if (failed(runPasses(module, [&](auto &passes) { buildCpuPipeline(passes, options.cpu); })))
    return failure();
  if (options.emit == Emit::Artifact)
    return linkArtifact(module, *target, path);
  CodeForm form = options.emit == Emit::Llvm ? CodeForm::LlvmIr : CodeForm::Assembly;
  return writeCode(module, generateCode(codeOf(module, program::kCode), *target, form), path);
}

/// The text that is asked for is that of the kernels.
LogicalResult compileForGpu(ModuleOp module, const CompileOptions &options, StringRef path) {
  bool isSimulated = options.target == TargetKind::CudaSim;
  llvm::Expected<cpu::Target> cpu =
      isSimulated ? cpu::Target::named(options.cpu) : cpu::Target::baseline();
  if (!cpu)
    return emitError(UnknownLoc::get(module.getContext()), toString(cpu.takeError()));
  if (failed(runPasses(module, [&](OpPassManager &passes) {
        buildCudaPipeline(passes, options.gpuArch, options.allowsTF32);
      })))
    return failure();
  if (options.emit != Emit::Artifact)
    return writeCode(
        module, options.emit == Emit::Llvm ? generateGpuIr(module) : generatePtx(module), path);
  std::unique_ptr<manifest::GpuT> gpu = packageGpuCode(module, isSimulated ? &*cpu : nullptr);
  return gpu ? linkArtifact(module, *cpu, path, std::move(gpu)) : failure();
}

} // namespace

void registerCompilerDialects(DialectRegistry &registry) {
  registry.insert<KilnDialect, ts::TsDialect, func::FuncDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerGpuTranslations(registry);
}

LogicalResult compile(ModuleOp module, const CompileOptions &options, StringRef path) {
  if (module->hasAttr(program::kCpu) || module->hasAttr(program::kGpu))
    return module.emitError("this IR is already lowered for a target: give the IR from before "
                            "--kiln-to-cpu, --kiln-to-cuda or any of their passes");
  if (failed(runPasses(module, [&](OpPassManager &passes) {
        buildFrontendPipeline(passes);
        passes.addPass(createSimplifyPass(options.rewrites));
        appendAddedPasses(passes);
      })))
    return failure();
  auto forHost = [](ModuleOp trial, StringRef file) { return compileForCpu(trial, {}, file); };
  if (failed(applyPrecision(module, options.precision, forHost)))
    return failure();
  if (options.emit == Emit::Kiln)
    return writeGraph(module, options, path);
  if (options.emit == Emit::Linalg)
    return writeLinalg(module, path);
  if (options.emit == Emit::Dot)
    return writeDrawing(module, options, path);
  return options.target == TargetKind::Cpu ? compileForCpu(module, options, path)
                                           : compileForGpu(module, options, path);
}

LogicalResult listRewrites(const CompileOptions &options, MLIRContext &context) {
  OwningOpRef<ModuleOp> empty = ModuleOp::create(UnknownLoc::get(&context));
  return runPasses(*empty,
                   [&](auto &passes) { passes.addPass(createSimplifyPass(options.rewrites)); });
}

std::string describeHardware(const CompileOptions &options) {
  if (options.target == TargetKind::Cuda)
    return "NVIDIA GPU of " + options.gpuArch + " or later";
  return llvm::cantFail(cpu::Target::named(options.cpu)).level + " CPU";
}

} // namespace kiln
