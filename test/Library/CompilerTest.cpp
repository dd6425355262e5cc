// kiln-test-compiler IR: calls kiln/compiler.h, and prints what comes back.
#include "kiln/compiler.h"
#include "kiln/dialects.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"

#include <future>

namespace cl = llvm::cl;

// The program's own flag has the name of one of Kiln's.
static cl::opt<std::string> cpu("cpu");
static cl::opt<std::string> file(cl::Positional);

static void show(llvm::StringRef title, const kiln::CompileResult &result) {
  llvm::outs() << title << (result.succeeded ? " succeeds\n" : " fails\n") << result.messages;
}

static std::string printed(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv);
  show("file", kiln::compileFile(file, "file.kiln", {"--cpu", "x86-64-v2"}));
  show("missing", kiln::compileFile("missing.pt", "none.kiln"));
  show("folder", kiln::compileFile(file, "missing/none.kiln"));
  show("nowhere", kiln::compileFile(file, ""));
  for (const char *flag : {"--help", "--precison=bf16", "--cpu", "--cpu=z80", "--tune=soon"})
    show(flag, kiln::compileFile(file, "none.kiln", {flag}));
  show("again", kiln::compileFile(file, "again.kiln"));

  auto start = [](const char *output) {
    return std::async(std::launch::async, [=] { return kiln::compileFile(file, output); });
  };
  auto first = start("first.kiln"), second = start("second.kiln");
  show("first thread", first.get());
  show("second thread", second.get());

  mlir::DialectRegistry registry;
  kiln::registerDialects(registry);
  mlir::MLIRContext context(registry);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(file, &context);
  std::string before = printed(*module);
  show("module", kiln::compileModule(*module, "module.kiln"));
  show("object", kiln::compileModule(*module, "module.o", {"--emit=obj"}));
  show("inputs", kiln::compileModule(*module, "none.kiln", {"--input=x:4"}));
  show("null", kiln::compileModule(nullptr, "none.kiln"));
  llvm::outs() << "unchanged " << (printed(*module) == before && context.isMultithreadingEnabled())
               << ", own flag " << cpu << "\n";

  kiln::ParamOp weight = *module->getOps<kiln::ParamOp>().begin();
  return succeeded(kiln::setBytes(weight, {'a', 'b'}));
}
