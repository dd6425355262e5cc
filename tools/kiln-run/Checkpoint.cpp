#include "tools/kiln-run/Checkpoint.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"
#include "lib/Runtime/Weights/Binding.h"
#include "tools/kiln-run/Messages.h"

#include <deque>

namespace kiln::run {
namespace {

using namespace runtime;

constexpr OptionNames kOptionNames{
    .strip = "--strip-prefix", .add = "--weights-prefix", .ignoreUnknown = "--ignore-unknown"};

void enforce(const NameCheck &check, size_t nameCount, const Options &options) {
  // A checkpoint of which nothing is known is the wrong one, or has a prefix.
  if (!check.unknown.empty() && (!options.ignoreUnknown || check.unknown.size() == nameCount))
    throw Error(Cause::InvalidArgument, check.describeUnknown(kOptionNames));
  if (!check.missing.empty() && options.strict)
    throw Error(Cause::InvalidArgument, check.describeMissing());
}

void report(const NameCheck &check) {
  if (!check.unknown.empty())
    say("note", "skipped " + quoteAll(check.unknown));
  if (!check.missing.empty())
    say("warning", check.describeMissing() + "; the old values stay");
  if (!check.absentBuffers.empty())
    say("note", "these buffers keep their values, as they should if they are not persistent: " +
                    quoteAll(check.absentBuffers));
}

} // namespace

Artifact bindCheckpoint(const Artifact &artifact, const Options &options) {
  Renaming renaming{options.stripPrefix.value_or(""), options.weightsPrefix.value_or("")};
  ParameterIndex parameters(*artifact.manifest);
  std::deque<TensorFile> shards;
  std::vector<std::string> names;
  std::vector<NamedTensor> stateDict;
  for (const std::string &path : options.weights) {
    const TensorFile &shard = shards.emplace_back(path);
    if (shard.tensors().empty())
      say("warning", quote(path) + " holds no tensors");
    for (std::string &name : shard.names()) {
      if (parameters.find(name, renaming))
        stateDict.push_back({name, *shard.find(name)});
      names.push_back(std::move(name));
    }
  }
  try {
    NameCheck check(*artifact.manifest, names, renaming);
    enforce(check, names.size(), options);
    Artifact bound = bindWeights(artifact, stateDict, renaming, options.threads,
                                 openKernelLibraries(options.kernels));
    report(check);
    if (artifact.manifest->calibrated)
      say("warning", "mixed precision was calibrated on the weights that the model was compiled "
                     "with; its error bound may not hold for these");
    return bound;
  } catch (const Error &error) {
    throw Error(error.cause, "cannot bind ", quoteAll(options.weights), ": ", error.what());
  }
}

} // namespace kiln::run
