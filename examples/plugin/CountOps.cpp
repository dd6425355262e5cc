// Uses Kiln as a library: count-ops model.pt x:batch,8:f32

#include "kiln/dialects.h"
#include "kiln/import.h"
#include "kiln/passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

#include <map>

int main(int argc, char **argv) {
  if (argc < 2) {
    llvm::errs() << "usage: count-ops MODEL.pt [NAME:SHAPE:DTYPE]...\n";
    return 2;
  }
  mlir::DialectRegistry registry;
  kiln::registerDialects(registry);
  kiln::registerAllPasses();
  mlir::MLIRContext context(registry);

  std::vector<std::string> inputs(argv + 2, argv + argc);
  mlir::OwningOpRef<mlir::ModuleOp> module = kiln::importTorchScript(argv[1], inputs, context);
  auto passes = mlir::PassManager::on<mlir::ModuleOp>(&context);
  if (!module || failed(mlir::parsePassPipeline("kiln-frontend,kiln-simplify", passes)) ||
      failed(passes.run(*module)))
    return 1;

  std::map<llvm::StringRef, int> counts;
  module->walk([&](mlir::Operation *op) { ++counts[op->getName().getStringRef()]; });
  for (auto [name, count] : counts)
    llvm::outs() << name << " " << count << "\n";
}
