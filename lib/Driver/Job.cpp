#include "lib/Driver/Job.h"

#include "lib/Compiler/ObjectFile.h"
#include "lib/Plugin/Externs.h"
#include "lib/Verify/Verify.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace kiln {
namespace {

LogicalResult runThroughArtifact(Job job, ModuleOp module) {
  llvm::SmallString<128> artifact;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("unwrapped", "kiln", artifact))
    return emitError(UnknownLoc::get(module.getContext()))
           << "cannot make a temporary file: " << error.message();
  llvm::FileRemover remover(artifact);
  std::string output = std::exchange(job.output, artifact.str());
  job.options.emit = Emit::Artifact;
  if (failed(job.run(module)))
    return failure();
  StringRef name = output == "-" ? job.options.modelName : llvm::sys::path::stem(output);
  return writeObjectFile(artifact, name, output, *module.getContext());
}

} // namespace

LogicalResult Job::run(ModuleOp module) const {
  if (options.emit == Emit::Object)
    return runThroughArtifact(*this, module);
  if (llvm::Error error = supplyKernels(kernels))
    return emitError(UnknownLoc::get(module.getContext()), toString(std::move(error)));
  return verifies ? compileAndVerify(module, model, original, import, options, output)
                  : compile(module, options, output);
}

JobFlags::JobFlags(cl::OptionCategory &category)
    : category(category), plugins(category),
      verify("verify", cl::cat(category),
             cl::desc("Compare with LibTorch, on --example-inputs or on random ones, "
                      "and then at other scales and sizes")),
      original("original", cl::cat(category), cl::value_desc("file"),
               cl::desc("The model to verify IR against (default: the one that it was imported "
                        "from); implies --verify")),
      kernels("kernels", cl::cat(category), cl::value_desc("file.so"),
              cl::desc("External kernels, to prepare weights, verify, calibrate and tune with "
                       "(repeatable)")),
      import(category), compile(category) {}

llvm::Error JobFlags::loadPlugins(int argc, char **argv) {
  llvm::Error error = plugins.load(argc, argv);
  passes.emplace(category);
  return error;
}

llvm::Expected<Job> JobFlags::read(StringRef model, StringRef output) const {
  Job job{.model = model.str(),
          .output = output.str(),
          .verifies = verify || !original.empty(),
          .original = original,
          .kernels = {kernels.begin(), kernels.end()}};
  if (llvm::Error error = import.read().moveInto(job.import))
    return error;
  if (llvm::Error error = compile.read(job.verifies).moveInto(job.options))
    return error;
  if (llvm::Error error = passes->read())
    return error;
  job.options.tuning.inputs = job.import.exampleInputs;
  if (!model.empty() && model != "-")
    job.options.modelName = llvm::sys::path::stem(model);
  if (output.empty())
    job.output = job.options.emit == Emit::Artifact ? job.options.modelName + ".kiln"
                 : job.options.emit == Emit::Object ? job.options.modelName + ".o"
                                                    : "-";
  if (llvm::sys::fs::equivalent(job.model, job.output) ||
      llvm::sys::fs::equivalent(job.original, job.output))
    return llvm::createStringError("-o names the model itself");
  return job;
}

} // namespace kiln
