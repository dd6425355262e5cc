// Gives a cuda-sim artifact other kernels, so that tests can plant bugs in them:
// kiln-swap-kernels MODEL.kiln KERNELS.ll OUTPUT.kiln

#include "lib/Compiler/Cuda/Simulation.h"
#include "lib/Compiler/MachineCode.h"
#include "lib/Runtime/Artifact/Artifact.h"

#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"

int main(int argc, char **argv) {
  if (argc != 4)
    return 2;
  llvm::LLVMContext context;
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> module = llvm::parseIRFile(argv[2], problem, context);
  if (!module) {
    problem.print(argv[0], llvm::errs());
    return 1;
  }
  llvm::ExitOnError orExit;
  orExit(kiln::retargetToSimulator(*module));
  mlir::MLIRContext attributes;
  kiln::cpu::TargetAttr cpu = orExit(kiln::cpu::targetNamed("native", &attributes));
  std::string binary = orExit(kiln::generateCode(*module, cpu, kiln::CodeForm::SharedObject));

  auto artifact = kiln::runtime::Artifact::load(argv[1], /*threads=*/1);
  auto manifest = std::make_shared<kiln::manifest::ManifestT>(*artifact.manifest);
  manifest->gpu->binary.assign(binary.begin(), binary.end());
  artifact.manifest = manifest;
  artifact.save(argv[3]);
}
