#include "lib/Runtime/Cuda/Program.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <map>

namespace kiln::runtime::cuda {

Program::Program(const Artifact &artifact, int ordinal)
    : device(artifact.manifest->target == "cuda-sim" ? Driver::simulated() : Driver::installed(),
             ordinal) {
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

Handle Program::loadModule(const manifest::GpuT &gpu) const {
  const Driver &driver = device.driver;
  Handle handle = nullptr;
  const char *function = driver.cuModuleLoadData.symbol;
  Result result = driver.cuModuleLoadData.attempt(&handle, gpu.binary.data());
  char log[4096] = {};
  // A binary suits one generation of GPUs and recent drivers. Elsewhere the driver compiles the
  // PTX.
  if (result != kSuccess && !gpu.ptx.empty()) {
    int options[] = {kJitErrorLog, kJitErrorLogBytes};
    void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
    function = driver.cuModuleLoadDataEx.symbol;
    result = driver.cuModuleLoadDataEx.attempt(&handle, gpu.ptx.c_str(), std::size(options),
                                               options, values);
  }
  try {
    driver.check(result, function);
  } catch (const Error &error) {
    std::string problem = "the CUDA driver cannot load the model's kernels: ";
    if (result == kUnsupportedPtxVersion)
      problem = concat("the CUDA driver is too old for the model's PTX: it supports CUDA ",
                       device.driverVersion / 1000, ".", device.driverVersion % 1000 / 10,
                       "; install a newer driver. ");
    throw Error(result == kOutOfMemory ? error.cause : Cause::Unsupported, problem, error.what(),
                *log ? "\nThe driver's compiler said: " : "", std::string_view(log));
  }
  return handle;
}

void Program::loadKernels(const manifest::GpuT &gpu) {
  if (gpu.kernels.empty())
    return;
  const Driver &driver = device.driver;
  Handle handle = loadModule(gpu);
  module = device.own(handle, driver.cuModuleUnload);

  for (const auto &kernel : gpu.kernels) {
    Handle function = nullptr;
    driver.cuModuleGetFunction(&function, handle, kernel->name.c_str());
    if (kernel->shared_bytes > kDefaultSharedBytes)
      driver.cuFuncSetAttribute(function, kMaxDynamicSharedBytes, int(kernel->shared_bytes));
    kernels.push_back({function, kernel->parameters, kernel->threads, kernel->shared_bytes,
                       kernel->overlaps, kernel->counts});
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
