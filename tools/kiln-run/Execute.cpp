#include "tools/kiln-run/Execute.h"

#include "lib/Runtime/Artifact/Describe.h"
#include "lib/Runtime/Artifact/Leaves.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "tools/kiln-run/Checkpoint.h"
#include "tools/kiln-run/InputSet.h"
#include "tools/kiln-run/Messages.h"
#include "tools/kiln-run/Timing.h"

namespace kiln::run {
namespace {

using namespace runtime;

constexpr int kProfileRuns = 10;

bool isTiming(const Options &options) { return options.bench || options.profile; }

InputSet gatherInputs(const manifest::MethodT &method, const Options &options) {
  if (options.inputs) {
    InputSet inputs = InputSet::fromFile(method, *options.inputs);
    if (!inputs.unused.empty())
      say("warning", concat(quote(method.name), " has no input named ", quoteAll(inputs.unused)));
    return inputs;
  }
  if (!method.inputs.empty() && (options.outputs || !isTiming(options)))
    throw Error(Cause::InvalidArgument, "missing --inputs: ", quote(method.name), " takes ",
                listInputs(method));
  InputSet zeros = InputSet::zeros(method);
  if (!method.inputs.empty())
    say("note", "without --inputs, every input is zero");
  return zeros;
}

Leaves leavesOf(const manifest::MethodT &method, std::span<const kiln_tensor> outputs) {
  std::vector<TensorView> views;
  for (const kiln_tensor &output : outputs)
    views.push_back(viewOf(output));
  return {method, views};
}

std::vector<NamedTensor> nameOutputs(const Leaves &leaves) {
  std::vector<NamedTensor> named;
  for (const TensorView &leaf : leaves.tensors)
    named.push_back({concat("output", named.size()), leaf});
  return named;
}

void writeOutputs(const std::string &path, std::span<const NamedTensor> outputs) {
  writeTensorFile(path, outputs);
  if (hasMisleadingEnding(path))
    say("warning", quote(path) + " is a safetensors file, whatever its name says; the other "
                                 "formats are .npz and .npy");
}

void runMethod(const Artifact &artifact, size_t method, const Options &options) {
  auto device = options.device < 0 ? std::nullopt : std::optional(options.device);
  Context context(Model(artifact, device, openKernelLibraries(options.kernels)), options.threads);
  context.watch().setTimeout(options.timeout);
  context.setMemoryLimit(options.memoryLimit);
  if (options.seed)
    context.seed(*options.seed);
  InputSet inputs = gatherInputs(*artifact.manifest->methods[method], options);
  bool stdoutIsTaken = options.describe || options.outputs == "-" || options.save == "-";
  std::FILE *report = stdoutIsTaken ? stderr : stdout;

  // This run also warms up the timed ones.
  Leaves leaves =
      leavesOf(*artifact.manifest->methods[method], context.run(method, inputs.tensors()));
  std::vector<NamedTensor> outputs = nameOutputs(leaves);
  if (options.outputs)
    writeOutputs(*options.outputs, outputs);
  else if (!isTiming(options))
    for (const auto &[name, tensor] : outputs)
      std::fprintf(report, "%s: %s\n", name.c_str(),
                   formatType(tensor.dtype, tensor.shape).c_str());

  Workload workload{context, method, inputs.tensors(),
                    options.bench ? options.bench : kProfileRuns};
  if (options.bench)
    bench(workload, report);
  if (options.profile)
    profile(workload, report);
}

} // namespace

void execute(const Options &options) {
  Artifact artifact = Artifact::load(options.model, options.threads);
  size_t method = options.method ? artifact.findMethod(*options.method) : 0;
  if (!options.weights.empty())
    artifact = bindCheckpoint(artifact, options);
  if (options.describe)
    std::puts(describe(artifact, method).c_str());
  // Describing and saving need no code, and so work on an artifact for another CPU.
  if (options.inputs || options.outputs || isTiming(options) || !(options.describe || options.save))
    runMethod(artifact, method, options);
  if (options.save)
    (options.withoutWeights ? artifact.withoutWeights() : artifact).save(*options.save);
}

} // namespace kiln::run
