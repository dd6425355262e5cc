#include "dialects/kiln/Diagnostics.h"
#include "lib/Import/AsRewrite.h"
#include "lib/Import/IRFile.h"
#include "lib/Import/Import.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Support/CommandLine.h"
#include "lib/Support/Progress.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"

namespace cl = llvm::cl;

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("Kiln options");
  cl::opt<std::string> model(cl::Positional, cl::Required, cl::cat(category), cl::desc("MODEL"));
  cl::opt<std::string> output("o", cl::init("-"), cl::cat(category), cl::value_desc("file"),
                              cl::desc("Where to write the IR (default: standard output)"));
  cl::alias longOutput("output", cl::aliasopt(output));
  cl::opt<bool> bytecode(
      "emit-bytecode", cl::cat(category),
      cl::desc("Write bytecode, with the weights inside, as for a .mlirbc name"));
  cl::opt<bool> describe(
      "describe", cl::cat(category),
      cl::desc("List methods, arguments and unsupported operators, and suggest a command"));
  cl::opt<std::string> asRewrite("as-rewrite", cl::Hidden,
                                 cl::desc("For kiln.Rewrite: the attribute of a saved rewrite"));
  kiln::ImportFlags flags(category);
  kiln::PluginFlag plugins(category);
  if (llvm::Error error = plugins.load(argc, argv))
    return kiln::reportBadInput(llvm::toString(std::move(error)));
  kiln::parseCommandLine(
      argc, argv, category,
      "Translates a TorchScript or torch.export file into MLIR's ts dialect\n",
      "kiln-import bert.pt --input input_ids:1,128:i64 --input mask:1,128:i64 -o bert.mlir");
  llvm::Expected<kiln::ImportOptions> options = flags.read();
  if (!options)
    return kiln::reportBadUsage(llvm::toString(options.takeError()));
  if (llvm::sys::fs::equivalent(model, output))
    return kiln::reportBadUsage("-o names the model itself");

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  kiln::DiagnosticPrinter printer(&context, llvm::errs());
  kiln::Progress progress(context, describe ? "-" : llvm::StringRef(output));
  mlir::LogicalResult result = mlir::failure();
  if (describe) {
    result = kiln::describeModel(model, context, llvm::outs());
  } else if (auto module = kiln::importModel(model, *options, context)) {
    if (!asRewrite.empty() && failed(kiln::markAsRewrite(*module, asRewrite)))
      return kiln::kExitBadInput;
    kiln::reportStep("writing the IR");
    result = bytecode || llvm::StringRef(output).ends_with_insensitive(".mlirbc")
                 ? kiln::writeBytecode(*module, output)
                 : kiln::writeText(*module, output, model);
  }
  return succeeded(result) ? 0 : kiln::kExitBadInput;
}
