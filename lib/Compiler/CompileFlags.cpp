#include "lib/Compiler/CompileFlags.h"

#include "passes/cpu/Target.h"
#include "passes/cuda/Target.h"

namespace cl = llvm::cl;
using llvm::createStringError;

namespace kiln {

CompileFlags::CompileFlags(cl::OptionCategory &category)
    : emit("emit", cl::init(Emit::Artifact), cl::cat(category), cl::desc("What to write"),
           cl::values(
               clEnumValN(Emit::Artifact, "artifact", "A file for kiln-run (default)"),
               clEnumValN(Emit::Kiln, "kiln", "The graph, in the kiln dialect"),
               clEnumValN(Emit::Linalg, "linalg", "The graph, in MLIR's own dialects"),
               clEnumValN(Emit::Dot, "dot", "The graph, with its dtypes and kernels, for Graphviz"),
               clEnumValN(Emit::Llvm, "llvm", "Optimised LLVM IR"),
               clEnumValN(Emit::Assembly, "asm", "Assembly"),
               clEnumValN(Emit::Ptx, "ptx", "The GPU's kernels; implies --target cuda"))),
      target("target", cl::cat(category), cl::desc("What the model will run on"),
             cl::values(clEnumValN(TargetKind::Cpu, "cpu", "A CPU (default)"),
                        clEnumValN(TargetKind::Cuda, "cuda", "An NVIDIA GPU"),
                        clEnumValN(TargetKind::CudaSim, "cuda-sim",
                                   "That GPU's kernels, simulated and checked on a CPU"))),
      cpu("cpu", cl::init("native"), cl::cat(category), cl::value_desc("name"),
          cl::desc("x86-64-v2, -v3, -v4 or a CPU's name (default: this CPU)")),
      gpuArch("gpu-arch", cl::init("sm_80"), cl::cat(category), cl::value_desc("sm_NN"),
              cl::desc("The oldest GPU architecture to run on (default: sm_80)")),
      tf32("tf32", cl::cat(category),
           cl::desc("On a GPU, round the operands of f32 matmuls and convolutions to TF32")),
      precision(category), rewriteFiles("rewrites", cl::cat(category), cl::value_desc("file.pdll"),
                                        cl::desc("Apply your own graph rewrites (repeatable)")),
      disabledRewrites("disable-rewrites", cl::cat(category), cl::CommaSeparated,
                       cl::value_desc("names"), cl::desc("Graph rewrites to leave out")),
      traceRewrites("trace-rewrites", cl::cat(category),
                    cl::desc("Say where each graph rewrite is applied")),
      listRewrites("list-rewrites", cl::cat(category),
                   cl::desc("Print the graph rewrites, and compile nothing")) {}

llvm::Error CompileFlags::readTarget(CompileOptions &options) const {
  bool isImplied = emit == Emit::Ptx && target.getNumOccurrences() == 0;
  options.target = isImplied ? TargetKind::Cuda : target;
  if (llvm::Error error = cpu::Target::named(cpu).takeError())
    return error;
  llvm::Expected<cuda::Target> gpu = cuda::Target::named(gpuArch);
  if (!gpu)
    return gpu.takeError();
  options.gpuArch = gpu->name();

  llvm::StringRef forGpu = tf32                              ? "--tf32"
                           : emit == Emit::Ptx               ? "--emit=ptx"
                           : gpuArch.getNumOccurrences() > 0 ? "--gpu-arch"
                                                             : "";
  if (options.target == TargetKind::Cpu && !forGpu.empty())
    return createStringError(forGpu + " needs --target cuda or cuda-sim");
  return llvm::Error::success();
}

llvm::Expected<CompileOptions> CompileFlags::read(bool isVerifying) const {
  CompileOptions options{
      .cpu = cpu,
      .emit = emit,
      .allowsTF32 = tf32,
      .rewrites = {.files = {rewriteFiles.begin(), rewriteFiles.end()},
                   .disabled = {disabledRewrites.begin(), disabledRewrites.end()},
                   .list = listRewrites,
                   .trace = traceRewrites}};
  if (llvm::Error error = precision.read(isVerifying).moveInto(options.precision))
    return error;
  if (llvm::Error error = readTarget(options))
    return error;
  if (isVerifying && emit != Emit::Artifact)
    return createStringError("--verify runs an artifact, so it cannot go with --emit");
  return options;
}

} // namespace kiln
