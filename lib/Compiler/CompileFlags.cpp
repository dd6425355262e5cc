#include "lib/Compiler/CompileFlags.h"

#include "passes/targets/cpu/Variants.h"

namespace cl = llvm::cl;
using llvm::createStringError;

namespace kiln {

CompileFlags::CompileFlags(cl::OptionCategory &category)
    : emit("emit", cl::init(Emit::Artifact), cl::cat(category), cl::desc("What to write"),
           cl::values(
               clEnumValN(Emit::Artifact, "artifact", "A file for kiln-run (default)"),
               clEnumValN(Emit::IR, "ir", "The IR as it was read: for a model, the ts dialect"),
               clEnumValN(Emit::Object, "obj", "The artifact as an object file, to link with"),
               clEnumValN(Emit::Kiln, "kiln", "The graph, in the kiln dialect"),
               clEnumValN(Emit::Exec, "exec", "Kernels, their schedules and their dispatches"),
               clEnumValN(Emit::Linalg, "linalg", "The graph, in MLIR's own dialects"),
               clEnumValN(Emit::Dot, "dot", "The graph, with its dtypes and kernels, for Graphviz"),
               clEnumValN(Emit::Llvm, "llvm", "Optimised LLVM IR"),
               clEnumValN(Emit::Assembly, "asm", "Assembly"),
               clEnumValN(Emit::Ptx, "ptx", "The GPU's kernels; implies --target cuda"))),
      foldWeights("fold-weights", cl::cat(category),
                  cl::desc("In an emitted graph, store what is computed from parameters alone")),
      expandSoftmax("expand-softmax", cl::cat(category),
                    cl::desc("With --emit=linalg, write simpler ops in place of linalg.softmax")),
      target("target", cl::cat(category), cl::desc("What the model will run on")),
      cpu("cpu", cl::init("native"), cl::cat(category), cl::value_desc("names"),
          cl::desc("An x86-64 or AArch64 CPU by LLVM's name, several with commas, or portable for "
                   "every x86-64 (default: this CPU)")),
      gpuArch("gpu-arch", cl::init("sm_80"), cl::cat(category), cl::value_desc("sm_NN"),
              cl::desc("The oldest GPU architecture to run on (default: sm_80)")),
      tf32("tf32", cl::cat(category),
           cl::desc("On a GPU, round the operands of f32 matmuls and convolutions to TF32")),
      schedules("schedules", cl::cat(category), cl::value_desc("file.json"),
                cl::desc("Give kernels the schedules that this file names")),
      savedSchedules("save-schedules", cl::cat(category), cl::value_desc("file.json"),
                     cl::desc("Write each kernel's schedule, and its other legal ones")),
      tune("tune", cl::cat(category), cl::value_desc("seconds"),
           cl::desc(
               "Time other schedules on this machine for about that long, and keep the winners")),
      precision(category),
      rewriteFiles("rewrites", cl::cat(category), cl::value_desc("file"),
                   cl::desc("Apply your rewrites: PDLL, or a saved kiln.Rewrite (repeatable)")),
      disabledRewrites("disable-rewrites", cl::cat(category), cl::CommaSeparated,
                       cl::value_desc("names"), cl::desc("Graph rewrites to leave out")),
      traceRewrites("trace-rewrites", cl::cat(category),
                    cl::desc("Say where each graph rewrite is applied, or nearly was")),
      listRewrites("list-rewrites", cl::cat(category),
                   cl::desc("Print the graph rewrites, and compile nothing")) {
  for (const Backend *backend : Backends::all())
    target.getParser().addLiteralOption(backend->name(), backend, backend->description());
}

llvm::Error CompileFlags::readTarget(CompileOptions &options) const {
  auto isGiven = [](const cl::Option &flag) { return flag.getNumOccurrences() > 0; };
  options.target = {.cpu = cpu,
                    .gpuArch = gpuArch,
                    .allowsTF32 = tf32,
                    .isChosen = isGiven(target) || isGiven(cpu) || isGiven(gpuArch) || tf32};
  if (isGiven(target))
    options.target.backend = target->name();
  else if (emit == Emit::Ptx)
    options.target.backend = "cuda";
  // Each flag is some back end's, and must make sense even if that is not the one chosen.
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  for (const Backend *backend : Backends::all())
    if (llvm::Error error = backend->configure(options.target, &context).takeError())
      return error;

  llvm::StringRef forGpu = tf32                ? "--tf32"
                           : emit == Emit::Ptx ? "--emit=ptx"
                           : isGiven(gpuArch)  ? "--gpu-arch"
                                               : "";
  if (!backendNamed(options.target.backend).isForGpu() && !forGpu.empty())
    return createStringError(forGpu + " needs --target cuda or cuda-sim");

  llvm::StringRef forOneCpu =
      isGiven(schedules)        ? "--schedules"
      : isGiven(savedSchedules) ? "--save-schedules"
      : llvm::is_contained({Emit::Exec, Emit::Dot, Emit::Llvm, Emit::Assembly}, emit)
          ? "this --emit"
          : "";
  if (!backendNamed(options.target.backend).isForGpu() && !forOneCpu.empty() &&
      cantFail(cpu::listCpus(cpu, &context)).size() > 1)
    return createStringError(forOneCpu + " takes one CPU, since each has kernels of its own");
  return llvm::Error::success();
}

llvm::Expected<CompileOptions> CompileFlags::read(bool isVerifying) const {
  CompileOptions options{
      .emit = emit,
      .foldsWeights = foldWeights,
      .expandsSoftmax = expandSoftmax,
      .rewrites = {.files = {rewriteFiles.begin(), rewriteFiles.end()},
                   .disabled = {disabledRewrites.begin(), disabledRewrites.end()},
                   .list = listRewrites,
                   .trace = traceRewrites},
      .schedules = schedules,
      .savedSchedules = savedSchedules,
      .tuning = {.seconds = tune}};
  if (!(tune >= 0) || std::isinf(tune))
    return createStringError("--tune needs a number of seconds, such as 60");
  if (llvm::Error error = precision.read(isVerifying).moveInto(options.precision))
    return error;
  if (llvm::Error error = readTarget(options))
    return error;
  if (isVerifying && emit != Emit::Artifact && emit != Emit::Object)
    return createStringError("--verify runs an artifact, so it cannot go with --emit");
  if ((emit == Emit::IR || emit == Emit::Kiln || emit == Emit::Linalg) &&
      !(schedules.empty() && savedSchedules.empty() && tune == 0))
    return createStringError("a graph has no schedules: use --emit=exec, or no --emit");
  if (foldWeights && emit != Emit::Kiln && emit != Emit::Linalg)
    return createStringError("--fold-weights needs --emit=linalg or --emit=kiln; an artifact's "
                             "weights are always folded");
  if (expandSoftmax && emit != Emit::Linalg)
    return createStringError("--expand-softmax needs --emit=linalg");
  return options;
}

} // namespace kiln
