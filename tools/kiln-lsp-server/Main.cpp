#include "kiln/dialects.h"
#include "lib/Support/CommandLine.h"

#include "mlir/InitAllDialects.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  llvm::cl::OptionCategory category("Kiln options");
  llvm::cl::opt<bool> stdio("stdio", llvm::cl::cat(category),
                            llvm::cl::desc("Changes nothing; some editors pass it"));
  kiln::parseCommandLine(argc, argv, category,
                         "A language server for Kiln's IR, on standard input and output\n",
                         "In VS Code's settings: \"mlir.server_path\": \"kiln-lsp-server\"");
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  kiln::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(1, argv, registry)) ? kiln::kExitBadInput : 0;
}
