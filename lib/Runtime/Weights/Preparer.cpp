#include "lib/Runtime/Weights/Preparer.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>

namespace kiln::runtime {
namespace {

struct WeightSink final : OutputSink {
  explicit WeightSink(const manifest::WeightT &weight) : weight(weight) {}

  void *allocateOutput(size_t, const int64_t *shape) override {
    if (!std::equal(weight.shape.begin(), weight.shape.end(), shape))
      throw Error(Cause::RunFailed, "internal error: the weight came out with the shape ",
                  formatShape({shape, weight.shape.size()}), ", not ", formatShape(weight.shape));
    memory = Mapping::allocate(*byteSize(weight.dtype, weight.shape));
    return memory.data();
  }

  const manifest::WeightT &weight;
  Mapping memory;
};

} // namespace

Mapping Preparer::prepare(const manifest::WeightT &weight,
                          std::span<const void *const> parameters) {
  if (!code) {
    code.emplace(image);
    kernels = kernelsBySite(manifest, supplied);
  }
  std::vector<void *> inputs;
  std::vector<std::string> names;
  for (uint32_t source : weight.sources) {
    inputs.push_back(const_cast<void *>(parameters[source]));
    if (const auto &aliases = manifest.parameters[source]->names; !aliases.empty())
      names.push_back(aliases.front());
  }

  WeightSink sink(weight);
  try {
    executor.run({.manifest = manifest,
                  .entry = code->entry(weight.prepare),
                  .inputs = inputs.data(),
                  .outputCount = 1,
                  .outputs = sink,
                  .workspace = workspace,
                  .budget = budget,
                  .watch = watch,
                  .externalKernels = kernels.data()});
  } catch (const Error &error) {
    throw Error(error.cause, names.empty() ? "a constant" : quoteAll(names), ": ", error.what());
  }
  return std::move(sink.memory);
}

} // namespace kiln::runtime
