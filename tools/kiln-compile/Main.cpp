#include "dialects/kiln/Diagnostics.h"
#include "lib/Compiler/CompileFlags.h"
#include "lib/Import/Import.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Support/Progress.h"
#include "lib/Verify/Verify.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

namespace cl = llvm::cl;

namespace {

struct Job {
  std::string model;
  std::string output;
  bool verifies;
  kiln::ImportOptions import;
  kiln::CompileOptions options;

  mlir::LogicalResult run(mlir::MLIRContext &context) const {
    std::optional<kiln::Progress> progress(std::in_place, context, output);
    auto module = kiln::loadModel(model, import, context);
    if (!module || failed(verifies ? kiln::compileAndVerify(*module, model, import, options, output)
                                   : kiln::compile(*module, options, output)))
      return mlir::failure();
    progress.reset();
    if (options.emit == kiln::Emit::Artifact)
      llvm::errs() << "wrote " << output << ", which needs an " << kiln::describeHardware(*module)
                   << "\n";
    return mlir::success();
  }
};

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("Kiln options");
  cl::opt<std::string> model(cl::Positional, cl::cat(category), cl::desc("MODEL"));
  cl::opt<std::string> output(
      "o", cl::cat(category), cl::value_desc("file"),
      cl::desc("Where to write (default: MODEL's name with .kiln, or standard output for text)"));
  cl::alias longOutput("output", cl::aliasopt(output));
  cl::opt<bool> verify("verify", cl::cat(category),
                       cl::desc("Compare with LibTorch, on --example-inputs or on random ones, "
                                "and then at other scales and sizes"));
  kiln::ImportFlags importFlags(category);
  kiln::CompileFlags compileFlags(category);
  kiln::PluginFlag plugins(category);
  if (llvm::Error error = plugins.load(argc, argv))
    return kiln::reportBadInput(toString(std::move(error)));
  kiln::parseCommandLine(
      argc, argv, category,
      "Compiles a TorchScript or torch.export file, or Kiln's IR, to native code\n",
      "kiln-compile bert.pt --input input_ids:1,128:i64 --input mask:1,128:i64 -o bert.kiln");

  Job job{.model = model, .output = output, .verifies = verify};
  if (llvm::Error error = importFlags.read().moveInto(job.import))
    return kiln::reportBadUsage(toString(std::move(error)));
  if (llvm::Error error = compileFlags.read(verify).moveInto(job.options))
    return kiln::reportBadUsage(toString(std::move(error)));
  job.options.tuning.inputs = job.import.exampleInputs;

  mlir::DialectRegistry registry;
  kiln::registerCompilerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  kiln::DiagnosticPrinter printer(&context, llvm::errs());
  if (job.options.rewrites.list)
    return failed(kiln::listRewrites(job.options, context)) ? kiln::kExitBadInput : 0;

  if (job.model.empty())
    return kiln::reportBadUsage("no MODEL is given; see kiln-compile --help");
  if (job.model != "-")
    job.options.modelName = llvm::sys::path::stem(job.model);
  bool isArtifact = job.options.emit == kiln::Emit::Artifact;
  if (job.output.empty())
    job.output = isArtifact ? job.options.modelName + ".kiln" : "-";
  if (llvm::sys::fs::equivalent(job.model, job.output))
    return kiln::reportBadUsage("-o names the model itself");
  return failed(job.run(context)) ? kiln::kExitBadInput : 0;
}
