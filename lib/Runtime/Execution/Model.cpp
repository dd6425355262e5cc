#include "lib/Runtime/Execution/Model.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/Host.h"
#include "lib/Runtime/Execution/Watch.h"

namespace kiln::runtime {

Model::Model(Artifact artifact, std::optional<int> device, const KernelSource &supplied)
    : contents(std::move(artifact)) {
  requireTarget(manifest());
  if (device && !manifest().gpu)
    throw Error(Cause::InvalidArgument,
                "the model was compiled for the CPU, so it cannot run on GPU ", *device,
                "; compile it with --target cuda");
  const manifest::VariantT *variant = chooseVariant(manifest());
  code = std::make_shared<SharedObject>(variant ? std::as_bytes(std::span(variant->code))
                                                : contents.code.bytes);
  if (abi::Alarm *found = alarm())
    found->poll = Watch::pollCurrent;
  for (const auto &method : manifest().methods)
    entries.push_back(code->entry(method->symbol));
  resolved = resolveKernels(externalSymbols(manifest()), supplied);
  kernelsBySite = runtime::kernelsBySite(manifest(), resolved);
  for (const SharedBytes &weight : contents.weights)
    weightAddresses.push_back(weight.bytes.data());
  if (manifest().gpu) {
    program = std::make_shared<cuda::Program>(contents, device.value_or(0));
    weightAddresses = program->weightAddresses;
  }
}

} // namespace kiln::runtime
