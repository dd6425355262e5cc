#include "dialects/kiln/Diagnostics.h"
#include "lib/Compiler/Compiler.h"
#include "lib/Import/Import.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Support/Arguments.h"
#include "lib/Support/Progress.h"
#include "passes/cpu/Target.h"
#include "passes/cuda/Target.h"
#include "tools/kiln-compile/RewriteFlags.h"
#include "tools/kiln-compile/Verify.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

namespace cl = llvm::cl;
using kiln::Emit;
using kiln::TargetKind;

namespace {

struct Flags {
  cl::OptionCategory category{"Kiln options"};
  cl::opt<std::string> model{cl::Positional, cl::cat(category), cl::desc("MODEL")};
  cl::opt<std::string> output{
      "o", cl::cat(category), cl::value_desc("file"),
      cl::desc("Where to write (default: MODEL's name with .kiln, or standard output for text)")};
  kiln::ImportFlags import{category};
  kiln::PrecisionFlags precision{category};
  kiln::RewriteFlags rewrites{category};
  kiln::PluginFlag plugins{category};
  cl::opt<bool> verify{"verify", cl::cat(category),
                       cl::desc("Compare with LibTorch, on --example-inputs or on random ones")};
  kiln::Choice<TargetKind> target{
      "target", cl::cat(category), cl::desc("What the model will run on"),
      cl::values(clEnumValN(TargetKind::Cpu, "cpu", "A CPU (default)"),
                 clEnumValN(TargetKind::Cuda, "cuda", "An NVIDIA GPU"),
                 clEnumValN(TargetKind::CudaSim, "cuda-sim",
                            "That GPU's kernels, simulated and checked on a CPU"))};
  cl::opt<std::string> gpuArch{"gpu-arch", cl::init("sm_80"), cl::cat(category),
                               cl::value_desc("sm_NN"),
                               cl::desc("The oldest GPU architecture to run on (default: sm_80)")};
  cl::opt<bool> tf32{
      "tf32", cl::cat(category),
      cl::desc("On a GPU, round the operands of f32 matmuls and convolutions to TF32")};
  cl::opt<std::string> cpu{"cpu", cl::init("native"), cl::cat(category), cl::value_desc("name"),
                           cl::desc("x86-64-v2, -v3, -v4 or a CPU's name (default: this CPU)")};
  kiln::Choice<Emit> emit{
      "emit", cl::init(Emit::Artifact), cl::cat(category), cl::desc("What to write"),
      cl::values(
          clEnumValN(Emit::Artifact, "artifact", "A file for kiln-run (default)"),
          clEnumValN(Emit::Kiln, "kiln", "The graph, in the kiln dialect"),
          clEnumValN(Emit::Linalg, "linalg", "The graph, in MLIR's own dialects"),
          clEnumValN(Emit::Dot, "dot", "The graph, with its dtypes and kernels, for Graphviz"),
          clEnumValN(Emit::Llvm, "llvm", "Optimised LLVM IR"),
          clEnumValN(Emit::Assembly, "asm", "Assembly"),
          clEnumValN(Emit::Ptx, "ptx", "The GPU's kernels; implies --target cuda"))};

  llvm::Error readTarget(kiln::CompileOptions &options) const {
    bool isImplied = emit == Emit::Ptx && target.getNumOccurrences() == 0;
    options.target = isImplied ? TargetKind::Cuda : target;
    options.gpuArch = gpuArch;
    options.allowsTF32 = tf32;
    if (options.target == TargetKind::Cpu && (emit == Emit::Ptx || tf32))
      return llvm::createStringError(llvm::Twine(tf32 ? "--tf32" : "--emit=ptx") +
                                     " needs --target cuda or cuda-sim");
    return kiln::cuda::Target::named(gpuArch).takeError();
  }

  std::string outputPath() const {
    if (!output.empty() || emit != Emit::Artifact)
      return output.empty() ? "-" : output.getValue();
    return (llvm::sys::path::stem(model) + ".kiln").str();
  }
};

int listRewrites(const kiln::SimplifyPassOptions &options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  kiln::DiagnosticPrinter printer(&context, llvm::errs());
  mlir::OwningOpRef<mlir::ModuleOp> empty = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  mlir::PassManager passes(&context);
  passes.addPass(kiln::createSimplifyPass(options));
  return failed(passes.run(*empty)) ? kiln::kExitBadInput : 0;
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Flags flags;
  if (llvm::Error error = flags.plugins.load(argc, argv))
    return kiln::reportBadInput(toString(std::move(error)));
  kiln::parseCommandLine(
      argc, argv, flags.category, "Compiles a TorchScript file, or Kiln's IR, to native code\n",
      "kiln-compile bert.pt --input input_ids:1,128:i64 --input mask:1,128:i64 -o bert.kiln");
  if (flags.rewrites.list)
    return listRewrites(flags.rewrites.read());
  if (flags.model.empty())
    return kiln::reportBadUsage("no MODEL is given; see kiln-compile --help");
  llvm::Expected<kiln::ImportOptions> importOptions = flags.import.read();
  if (!importOptions)
    return kiln::reportBadUsage(toString(importOptions.takeError()));
  llvm::Expected<kiln::cpu::Target> cpu = kiln::cpu::Target::named(flags.cpu);
  if (!cpu)
    return kiln::reportBadUsage(toString(cpu.takeError()));
  std::string output = flags.outputPath();
  if (llvm::sys::fs::equivalent(flags.model, output))
    return kiln::reportBadUsage("-o names the model itself");
  kiln::CompileOptions options{
      .cpu = flags.cpu, .emit = flags.emit, .rewrites = flags.rewrites.read()};
  if (llvm::Error error = flags.precision.read(flags.verify).moveInto(options.precision))
    return kiln::reportBadUsage(toString(std::move(error)));
  if (llvm::Error error = flags.readTarget(options))
    return kiln::reportBadUsage(toString(std::move(error)));
  if (flags.verify && flags.emit != Emit::Artifact)
    return kiln::reportBadUsage("--verify runs an artifact, so it cannot go with --emit");

  mlir::DialectRegistry registry;
  kiln::registerCompilerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  kiln::DiagnosticPrinter printer(&context, llvm::errs());
  std::optional<kiln::Progress> progress;
  if (output != "-" || !llvm::outs().is_displayed())
    progress.emplace();
  mlir::ScopedDiagnosticHandler makeRoom(&context, [&](mlir::Diagnostic &) {
    if (progress)
      progress->hide();
    return mlir::failure();
  });
  kiln::reportStep("reading the model");
  auto module = kiln::loadModel(flags.model, *importOptions, context);
  if (!module || failed(flags.verify ? kiln::compileAndVerify(*module, flags.model, *importOptions,
                                                              options, output)
                                     : kiln::compile(*module, options, output)))
    return kiln::kExitBadInput;
  progress.reset();
  if (flags.emit == Emit::Artifact)
    llvm::errs() << "wrote " << output << ", which needs an "
                 << (options.target == TargetKind::Cuda
                         ? "NVIDIA GPU of " + options.gpuArch + " or later"
                         : cpu->level + " CPU")
                 << "\n";
  return 0;
}
