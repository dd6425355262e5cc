#include "lib/Runtime/Cuda/Program.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <map>

namespace kiln::runtime::cuda {

Program::Program(const Artifact &artifact)
    : device(artifact.manifest->target == "cuda-sim" ? Driver::simulated() : Driver::installed()) {
  const manifest::GpuT &gpu = *artifact.manifest->gpu;
  if (gpu.exact && device.capability != gpu.capability && artifact.manifest->target != "cuda-sim")
    throw Error(Cause::Unsupported, "the GPU ", quote(device.name), " is sm_", device.capability,
                ", and the model uses instructions that only sm_", gpu.capability,
                " has; compile it again with this GPU's --gpu-arch");
  if (device.capability < gpu.capability)
    throw Error(Cause::Unsupported, "the GPU ", quote(device.name), " is too old: it is sm_",
                device.capability, ", and the model was compiled for sm_", gpu.capability,
                " or later");
  Device::Scope scope(device);
  loadKernels(gpu);
  if (artifact.hasWeights())
    upload(artifact.weights);
}

void Program::loadKernels(const manifest::GpuT &gpu) {
  if (gpu.kernels.empty())
    return;
  const Driver &driver = device.driver;
  Handle handle = nullptr;
  // A binary suits one generation of GPUs and recent drivers. Elsewhere the driver compiles the
  // PTX.
  Result result = driver.cuModuleLoadData.attempt(&handle, gpu.binary.data());
  if (result != kSuccess && !gpu.ptx.empty())
    result = driver.cuModuleLoadData.attempt(&handle, gpu.ptx.c_str());
  try {
    driver.check(result, driver.cuModuleLoadData.symbol);
  } catch (const Error &error) {
    throw Error(result == kOutOfMemory ? error.cause : Cause::Unsupported,
                "the CUDA driver cannot load the model's kernels: ", error.what());
  }
  module = device.own(handle, driver.cuModuleUnload);

  for (const auto &kernel : gpu.kernels) {
    Handle function = nullptr;
    driver.cuModuleGetFunction(&function, handle, kernel->name.c_str());
    if (kernel->shared_bytes > kDefaultSharedBytes)
      driver.cuFuncSetAttribute(function, kMaxDynamicSharedBytes, int(kernel->shared_bytes));
    kernels.push_back(
        {function, kernel->parameters, kernel->threads, kernel->shared_bytes, kernel->overlaps});
  }
}

void Program::upload(std::span<const SharedBytes> contents) {
  const Driver &driver = device.driver;
  // Weights that the artifact stores once are uploaded once.
  std::map<std::pair<const std::byte *, size_t>, size_t> distinct;
  for (const SharedBytes &weight : contents) {
    auto [entry, isNew] =
        distinct.try_emplace({weight.bytes.data(), weight.bytes.size()}, weights.size());
    if (isNew)
      weights.emplace_back(device, weight.bytes.size());
    weightAddresses.push_back(reinterpret_cast<const void *>(weights[entry->second].address()));
  }
  Device::Owned stream =
      device.make(driver.cuStreamCreate, driver.cuStreamDestroy, kNonBlockingStream);
  for (const auto &[bytes, index] : distinct)
    if (bytes.second > 0)
      driver.cuMemcpyAsync(weights[index].address(), addressOf(bytes.first), bytes.second,
                           stream.get());
  driver.cuStreamSynchronize(stream.get());
}

} // namespace kiln::runtime::cuda
