#include "tools/kiln-opt/Optimizer.h"

#include "dialects/kiln/Diagnostics.h"
#include "dialects/kiln/Weights.h"
#include "lib/Import/BytecodeChecksum.h"
#include "lib/Import/IRFile.h"
#include "lib/Import/ModelFormat.h"
#include "lib/Support/CommandLine.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

namespace kiln {
namespace {

/// Not a pass, since `--pass-pipeline` replaces those that come before it.
struct FindWeights : PassInstrumentation {
  explicit FindWeights(StringRef irPath) : irPath(irPath) {}

  void runBeforePass(Pass *, Operation *op) override {
    if (auto module = dyn_cast<ModuleOp>(op))
      findWeightsBeside(module, irPath);
  }

  StringRef irPath;
};

/// MLIR's driver parses the text itself, and keeps only the locations that it states. So the text
/// is parsed again, and the ops take those of their twins.
struct FindLines : PassInstrumentation {
  explicit FindLines(ModuleOp twin) {
    twin.walk([&](Operation *op) { locations.push_back(op->getLoc()); });
  }

  void runBeforePass(Pass *, Operation *root) override {
    ArrayRef<Location> rest = locations;
    if (!rest.empty())
      root->walk([&](Operation *op) { op->setLoc(rest.consume_front()); });
    locations.clear();
  }

  SmallVector<Location> locations;
};

/// This verifies the text too, so that the verifier's errors name its lines.
LogicalResult nameLinesInErrors(llvm::MemoryBufferRef text, PassManager &manager) {
  manager.getContext()->getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
    noteLineOfIR(diagnostic);
    return failure();
  });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), SMLoc());
  OwningOpRef<ModuleOp> twin = parseText(sources, *manager.getContext());
  if (twin)
    manager.addInstrumentation(std::make_unique<FindLines>(*twin));
  return success(bool(twin));
}

/// Ends the pipeline with work on the module. Being a pass, it also sets off `FindWeights`.
struct Finish : PassWrapper<Finish, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Finish)

  explicit Finish(std::function<LogicalResult(ModuleOp)> work) : work(std::move(work)) {}

  void runOnOperation() override {
    auto module = dyn_cast<ModuleOp>(getOperation());
    if (failed(module ? work(module) : getOperation()->emitError("expected a module here")))
      signalPassFailure();
  }

  std::function<LogicalResult(ModuleOp)> work;
};

/// Null after an error. As in `mlir-opt`, an empty file is an empty module.
std::unique_ptr<llvm::MemoryBuffer> openIR(const std::string &path, MLIRContext &context) {
  auto refuse = [](const Twine &message) {
    reportBadInput(message);
    return nullptr;
  };
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return refuse("cannot read '" + path + "': " + file.getError().message());
  StringRef contents = (*file)->getBuffer();
  llvm::Expected<ModelFormat> format = contents.empty() ? ModelFormat::IR : identifyModel(contents);
  if (!format)
    return refuse("'" + path + "' " + toString(format.takeError()));
  if (*format != ModelFormat::IR)
    return refuse("'" + path + "' is TorchScript, not IR; run kiln-import on it first");
  return prepareToParse(std::move(*file), context);
}

LogicalResult optimize(std::unique_ptr<llvm::MemoryBuffer> file, StringRef inputPath,
                       DialectRegistry &registry, const MlirOptMainConfig &requested,
                       raw_ostream &out) {
  bool namesWeights = file->getBuffer().contains(kWeightsFile);
  // MLIR's driver cannot add a checksum, so it writes only the bytecode that its own flags shape.
  bool addsChecksum = requested.shouldEmitBytecode() && !requested.bytecodeVersionToEmit() &&
                      !requested.shouldElideResourceDataFromBytecode();
  bool findsLines = !isBytecode(*file) && file->getBuffer().contains("loc(") &&
                    requested.inputSplitMarker().empty() && !requested.shouldVerifyDiagnostics() &&
                    requested.shouldVerifyOnParsing() && !requested.shouldUseExplicitModule();
  auto finish = [&](ModuleOp module) {
    forgetLinesOfIR(module);
    if (requested.shouldEmitBytecode() && failed(embedWeights(module)))
      return failure();
    return addsChecksum ? writeBytecodeWithChecksum(module, out) : success();
  };

  MlirOptMainConfig config = requested;
  if (findsLines)
    config.verifyOnParsing(false);
  config.setPassPipelineSetupFn([&](PassManager &manager) {
    if (failed(requested.setupPassPipeline(manager)))
      return failure();
    if (findsLines && failed(nameLinesInErrors(file->getMemBufferRef(), manager)))
      return failure();
    if (namesWeights)
      manager.addInstrumentation(std::make_unique<FindWeights>(inputPath));
    if (namesWeights || addsChecksum || findsLines)
      manager.addPass(std::make_unique<Finish>(finish));
    return success();
  });
  return MlirOptMain(
      addsChecksum ? llvm::nulls() : out,
      llvm::MemoryBuffer::getMemBuffer(file->getMemBufferRef(), /*RequiresNullTerminator=*/false),
      registry, config);
}

} // namespace

int runOptimizer(const std::string &inputPath, const std::string &outputPath,
                 DialectRegistry &registry) {
  const MlirOptMainConfig requested = MlirOptMainConfig::createFromCLOptions();
  if (requested.shouldShowDialects() || requested.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(llvm::outs(), llvm::MemoryBuffer::getMemBuffer(""), registry, requested));

  MLIRContext context(MLIRContext::Threading::DISABLED);
  DiagnosticPrinter printer(&context, llvm::errs());
  std::unique_ptr<llvm::MemoryBuffer> file = openIR(inputPath, context);
  if (!file)
    return kExitBadInput;
  auto run = [&](raw_ostream &out) {
    return optimize(std::move(file), inputPath, registry, requested, out);
  };
  // With --split-input-file, the parts that succeed are printed even if others fail.
  if (outputPath == "-")
    return asMainReturnCode(run(llvm::outs()));
  return asMainReturnCode(writeAtomically(outputPath, context, run));
}

} // namespace kiln
