#include "tools/kiln-opt/Driver.h"

#include "dialects/kiln/Diagnostics.h"
#include "dialects/kiln/Version.h"
#include "dialects/kiln/Weights.h"
#include "lib/Import/IRFile.h"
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

struct FinishWeights : PassWrapper<FinishWeights, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FinishWeights)

  explicit FinishWeights(bool embed) : embed(embed) {}

  void runOnOperation() override {
    auto module = dyn_cast<ModuleOp>(getOperation());
    if (module && embed && failed(embedWeights(module)))
      signalPassFailure();
  }

  bool embed;
};

} // namespace

int runOptimizer(const std::string &inputPath, const std::string &outputPath,
                 DialectRegistry &registry) {
  const MlirOptMainConfig requested = MlirOptMainConfig::createFromCLOptions();
  if (requested.shouldShowDialects() || requested.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(llvm::outs(), llvm::MemoryBuffer::getMemBuffer(""), registry, requested));

  auto input = llvm::MemoryBuffer::getFileOrSTDIN(inputPath);
  if (!input)
    return reportBadInput("cannot read '" + inputPath + "': " + input.getError().message());
  if (StringRef start = (*input)->getBuffer(); start.starts_with("PK\3\4"))
    return reportBadInput("'" + inputPath + "' is not IR; run kiln-import on a model first");
  MLIRContext context(MLIRContext::Threading::DISABLED);
  DiagnosticPrinter printer(&context, llvm::errs());
  std::unique_ptr<llvm::MemoryBuffer> file = withoutByteOrderMark(std::move(*input));
  if (!isBytecode(*file) &&
      failed(checkVersionOfText(file->getBuffer(), FileLineColLoc::get(&context, inputPath, 0, 0))))
    return kExitBadInput;
  bool namesWeights = file->getBuffer().contains(kWeightsFile);

  MlirOptMainConfig config = requested;
  if (config.shouldEmitBytecode() && !config.bytecodeVersionToEmit())
    config.setEmitBytecodeVersion(kBytecodeFormat);
  config.setPassPipelineSetupFn([&](PassManager &manager) {
    if (failed(requested.setupPassPipeline(manager)))
      return failure();
    if (namesWeights) {
      manager.addInstrumentation(std::make_unique<FindWeights>(inputPath));
      manager.addPass(std::make_unique<FinishWeights>(requested.shouldEmitBytecode()));
    }
    return success();
  });
  auto run = [&](raw_ostream &out) { return MlirOptMain(out, std::move(file), registry, config); };
  // With --split-input-file, the parts that succeed are printed even if others fail.
  if (outputPath == "-")
    return asMainReturnCode(run(llvm::outs()));
  return asMainReturnCode(writeAtomically(outputPath, context, run));
}

} // namespace kiln
