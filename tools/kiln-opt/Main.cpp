#include "kiln/dialects.h"
#include "kiln/passes.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Support/CommandLine.h"
#include "passes/graph/Passes.h"
#include "tools/kiln-opt/Optimizer.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {

bool isFlag(StringRef argument, StringRef name) {
  return argument.starts_with("-") && argument.ltrim('-') == name;
}

/// It is a pipeline, so that it runs at its place among the passes.
void registerRewritesFlag() {
  registerPassPipeline(
      "rewrites", "--rewrites FILE: run --kiln-simplify with your own rewrites",
      [](OpPassManager &passes, StringRef file, function_ref<LogicalResult(const Twine &)> fail) {
        if (file.empty())
          return fail("--rewrites needs a PDLL file, or a saved kiln.Rewrite");
        passes.addPass(kiln::createSimplifyPass({.files = {file.str()}}));
        return success();
      },
      [](function_ref<void(const detail::PassOptions &)>) {});
}

/// A pass takes its value only after `=`.
SmallVector<char *> joinRewritesToFiles(ArrayRef<char *> arguments, llvm::StringSaver &saver) {
  SmallVector<char *> joined;
  for (char *argument : arguments)
    if (!joined.empty() && isFlag(joined.back(), "rewrites"))
      joined.back() = const_cast<char *>(saver.save(Twine("--rewrites=") + argument).data());
    else
      joined.push_back(argument);
  return joined;
}

/// Keeps a few of MLIR's options in `--help`. One option stands for all the passes.
void adoptOptions(cl::OptionCategory &category) {
  for (StringRef name : {"kiln-simplify", "emit-bytecode", "list-passes", "pass-pipeline",
                         "mlir-print-debuginfo", "mlir-print-ir-after-all", "mlir-timing"})
    if (cl::Option *option = cl::getRegisteredOptions().lookup(name))
      option->addCategory(category);
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("Kiln options");
  cl::opt<std::string> input(cl::Positional, cl::init("-"), cl::cat(category), cl::desc("[IR]"));
  cl::opt<std::string> output("o", cl::init("-"), cl::cat(category), cl::value_desc("file"),
                              cl::desc("Where to write the IR (default: standard output)"));
  cl::alias longOutput("output", cl::aliasopt(output));
  kiln::PluginFlag plugins(category);
  if (llvm::Error error = plugins.load(argc, argv))
    return kiln::reportBadInput(toString(std::move(error)));

  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  SmallVector<char *> arguments = joinRewritesToFiles(ArrayRef(argv, argc), saver);
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  kiln::registerDialects(registry);
  kiln::registerAllPasses();
  registerRewritesFlag();
  // MLIR's own passes would bury Kiln's in the help.
  if (llvm::none_of(arguments,
                    [](char *word) { return isFlag(word, "help") || isFlag(word, "h"); }))
    mlir::registerAllPasses();
  registerCLIOptions("kiln-opt", registry);
  adoptOptions(category);
  kiln::parseCommandLine(
      arguments.size(), arguments.data(), category,
      "Runs passes on Kiln's IR, in the order given. It also takes mlir-opt's options and passes\n",
      "kiln-opt bert.mlir --kiln-frontend --rewrites mine.pdll -o core.mlir");
  return kiln::runOptimizer(input, output, registry);
}
