#include "dialects/kiln/Diagnostics.h"
#include "lib/Driver/Job.h"
#include "lib/Import/Import.h"
#include "lib/Support/Progress.h"

#include "llvm/Support/InitLLVM.h"

namespace cl = llvm::cl;

namespace {

mlir::LogicalResult run(const kiln::Job &job, mlir::MLIRContext &context) {
  std::optional<kiln::Progress> progress(std::in_place, context, job.output);
  auto module = kiln::loadModel(job.model, job.import, context);
  if (!module || failed(job.run(*module)))
    return mlir::failure();
  progress.reset();
  if (job.options.emit == kiln::Emit::Artifact || job.options.emit == kiln::Emit::Object)
    llvm::errs() << "wrote " << job.output << ", which needs an " << kiln::describeHardware(*module)
                 << "\n";
  return mlir::success();
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("Kiln options");
  cl::opt<std::string> model(cl::Positional, cl::cat(category), cl::desc("MODEL"));
  cl::opt<std::string> output(
      "o", cl::cat(category), cl::value_desc("file"),
      cl::desc("Where to write (default: MODEL's name with .kiln, or standard output for text)"));
  cl::alias longOutput("output", cl::aliasopt(output));
  kiln::JobFlags flags(category);
  if (llvm::Error error = flags.loadPlugins(argc, argv))
    return kiln::reportBadInput(toString(std::move(error)));
  kiln::parseCommandLine(
      argc, argv, category,
      "Compiles a TorchScript or torch.export file, or Kiln's IR, to native code\n",
      "kiln-compile bert.pt --input input_ids:1,128:i64 --input mask:1,128:i64 -o bert.kiln");

  kiln::Job job;
  if (llvm::Error error = flags.read(model, output).moveInto(job))
    return kiln::reportBadUsage(toString(std::move(error)));

  mlir::DialectRegistry registry;
  kiln::registerCompilerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  kiln::DiagnosticPrinter printer(&context, llvm::errs());
  if (job.options.rewrites.list)
    return failed(kiln::listRewrites(job.options, context)) ? kiln::kExitBadInput : 0;

  if (job.model.empty())
    return kiln::reportBadUsage("no MODEL is given; see kiln-compile --help");
  return failed(run(job, context)) ? kiln::kExitBadInput : 0;
}
