#include "lib/Runtime/Simulator/SimulatedDriver.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/SharedObject.h"
#include "lib/Runtime/Simulator/Gpu.h"

#include <elf.h>

#include <chrono>
#include <cstring>
#include <functional>
#include <mutex>

namespace kiln::simulator {
namespace {

using namespace runtime::cuda;

struct Refusal {
  Result result;
  std::string reason;
};

void require(bool condition, Result result, const char *reason) {
  if (!condition)
    throw Refusal{result, reason};
}

/// The objects of one kind that handles may name.
template <typename Object>
class Handles {
public:
  template <typename... Arguments>
  Handle add(Arguments &&...arguments) {
    auto object = std::make_shared<Object>(std::forward<Arguments>(arguments)...);
    return objects.emplace(object.get(), object).first->first;
  }

  const std::shared_ptr<Object> &operator[](Handle handle) const {
    require(objects.contains(handle), kInvalidHandle, "the handle is stale, or of another kind");
    return objects.at(handle);
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects.erase(handle);
  }

  std::map<Handle, std::shared_ptr<Object>> objects;
};

using Work = std::vector<std::function<void()>>;

struct Stream {
  Work work;
  std::optional<Work> captured;
};

struct Function {
  Handle module;
  std::string name;
  const Kernel *kernel;
  int64_t mostSharedBytes = kDefaultSharedBytes;
};

using Event = std::optional<std::chrono::steady_clock::time_point>;

thread_local int contextDepth = 0;
thread_local Refusal lastRefusal;

/// The methods are named and typed as the driver's functions are, and throw where those fail.
class SimulatedDriver {
public:
  void cuGetErrorString(Result result, const char **text) {
    *text = result == lastRefusal.result ? lastRefusal.reason.c_str() : "the driver failed";
  }

  void cuInit(unsigned flags) {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    isInitialized = true;
  }

  void cuDriverGetVersion(int *version) { *version = 13000; }

  void cuDeviceGet(int *device, int ordinal) {
    requireDevice(ordinal);
    *device = ordinal;
  }

  void cuDeviceGetName(char *name, int length, int device) {
    requireDevice(device);
    std::snprintf(name, length, "simulated GPU");
  }

  /// It is as new as any GPU that Kiln compiles for.
  void cuDeviceGetAttribute(int *value, int attribute, int device) {
    requireDevice(device);
    require(attribute == kCapabilityMajor || attribute == kCapabilityMinor, kInvalidValue,
            "the attribute is not simulated");
    *value = attribute == kCapabilityMajor ? 12 : 9;
  }

  void cuDevicePrimaryCtxRetain(Handle *context, int device) {
    requireDevice(device);
    ++retains;
    *context = this;
  }

  void cuDevicePrimaryCtxRelease(int device) {
    requireDevice(device);
    require(retains > 0, kInvalidContext, "the context is not retained");
    if (--retains > 0)
      return;
    require(gpu.allocationCount() == 0 && modules.objects.empty() && streams.objects.empty() &&
                graphs.objects.empty() && executables.objects.empty() && events.objects.empty(),
            kIllegalState, "memory or handles have leaked");
    require(contextDepth == 0, kIllegalState, "the context is still current");
  }

  void cuCtxPushCurrent(Handle context) {
    require(context == this && retains > 0, kInvalidContext, "the context is not retained");
    ++contextDepth;
  }

  void cuCtxPopCurrent(Handle *context) {
    requireContext();
    --contextDepth;
    *context = this;
  }

  /// An image is a shared object that exports a `Kernel` for each function.
  void cuModuleLoadData(Handle *module, const void *image) {
    requireContext();
    require(std::strncmp(static_cast<const char *>(image), ELFMAG, SELFMAG) == 0, kInvalidImage,
            "the image was not compiled for the simulator");
    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof header);
    size_t size = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
    *module = modules.add(std::span(static_cast<const std::byte *>(image), size));
  }

  void cuModuleUnload(Handle module) {
    requireContext();
    modules.remove(module);
    std::erase_if(functions.objects, [&](auto &entry) { return entry.second->module == module; });
  }

  void cuModuleGetFunction(Handle *function, Handle module, const char *name) {
    requireContext();
    auto *kernel = reinterpret_cast<const Kernel *>(modules[module]->entry(name));
    *function = functions.add(Function{module, name, kernel});
  }

  void cuFuncSetAttribute(Handle function, int attribute, int value) {
    requireContext();
    require(attribute == kMaxDynamicSharedBytes, kInvalidValue, "the attribute is not simulated");
    require(value >= 0 && value <= Gpu::kMostSharedBytes, kInvalidValue,
            "a kernel asks for more shared memory than a block can have");
    functions[function]->mostSharedBytes = value;
  }

  void cuMemAlloc(Address *address, size_t bytes) {
    requireContext();
    require(bytes > 0, kInvalidValue, "an allocation cannot be empty");
    std::optional<Address> memory = gpu.allocate(bytes);
    require(memory.has_value(), kOutOfMemory, "out of memory");
    *address = *memory;
  }

  /// The real one need not wait for work that uses the memory, so this one does not.
  void cuMemFree(Address address) {
    requireContext();
    require(gpu.free(address), kInvalidValue, "the address does not start an allocation");
  }

  void cuMemcpyAsync(Address to, Address from, size_t bytes, Handle stream) {
    requireContext();
    require(to + bytes <= from || from + bytes <= to, kInvalidValue, "the two ranges overlap");
    require(!streams[stream]->captured || (Gpu::isDeviceAddress(to) && Gpu::isDeviceAddress(from)),
            kCaptureUnsupported, "a copy of pageable memory cannot be captured");
    resolve(to, bytes);
    resolve(from, bytes);
    enqueue(stream, [=, this] { std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes); });
  }

  void cuMemsetD8Async(Address address, unsigned char value, size_t bytes, Handle stream) {
    requireContext();
    require(Gpu::isDeviceAddress(address), kInvalidValue, "the memory is not the device's");
    resolve(address, bytes);
    enqueue(stream, [=, this] { std::memset(resolve(address, bytes), value, bytes); });
  }

  void cuLaunchKernel(Handle handle, unsigned blocks, unsigned gridY, unsigned gridZ,
                      unsigned threads, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                      Handle stream, void **parameters, void **extra) {
    requireContext();
    const Function &function = *functions[handle];
    require(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1 && !extra, kInvalidValue,
            "only one dimension and a list of parameters are simulated");
    require(blocks >= 1 && blocks <= Gpu::kMostBlocks, kInvalidValue,
            "the number of blocks is beyond the limits");
    require(threads >= 1 && threads <= Gpu::kMostThreads && threads == function.kernel->threads,
            kInvalidValue, "the number of threads is beyond the limits, or not the kernel's");
    require(sharedBytes <= function.mostSharedBytes, kInvalidValue,
            "the launch asks for more shared memory than the kernel was allowed");
    std::vector<uint64_t> arguments(std::strlen(function.kernel->signature));
    for (size_t i = 0; i < arguments.size(); ++i)
      std::memcpy(&arguments[i], parameters[i], sizeof arguments[i]);
    enqueue(stream, [=, this] {
      const Function &launched = *functions[handle];
      try {
        gpu.run(*launched.kernel, blocks, sharedBytes, arguments);
      } catch (const runtime::Error &error) {
        throw Refusal{kLaunchFailed, "kernel " + launched.name + ", " + error.what()};
      }
    });
  }

  void cuLaunchKernelEx(const LaunchConfig *config, Handle function, void **parameters,
                        void **extra) {
    for (const LaunchAttribute &attribute : std::span(config->attributes, config->attributeCount))
      require(attribute.id == kProgrammaticSerialization, kInvalidValue,
              "the attribute is not simulated");
    cuLaunchKernel(function, config->grid[0], config->grid[1], config->grid[2], config->block[0],
                   config->block[1], config->block[2], config->sharedBytes, config->stream,
                   parameters, extra);
  }

  void cuStreamCreate(Handle *stream, unsigned flags) {
    requireContext();
    require(flags == kBlockingStream || flags == kNonBlockingStream, kInvalidValue,
            "the flags are unknown");
    *stream = streams.add();
  }

  void cuStreamDestroy(Handle handle) {
    requireContext();
    std::shared_ptr<Stream> stream = streams[handle];
    streams.remove(handle);
    synchronize(*stream);
  }

  void cuStreamSynchronize(Handle stream) {
    requireContext();
    synchronize(*streams[stream]);
  }

  void cuStreamBeginCapture(Handle stream, int mode) {
    requireContext();
    require(mode == kCaptureThreadLocal, kInvalidValue, "the mode is not simulated");
    require(!streams[stream]->captured, kIllegalState, "the stream is capturing already");
    streams[stream]->captured.emplace();
  }

  void cuStreamEndCapture(Handle stream, Handle *graph) {
    requireContext();
    require(streams[stream]->captured.has_value(), kIllegalState, "the stream is not capturing");
    *graph = graphs.add(*std::exchange(streams[stream]->captured, std::nullopt));
  }

  void cuGraphInstantiateWithFlags(Handle *executable, Handle graph, unsigned long long flags) {
    requireContext();
    require(flags == 0, kInvalidValue, "the flags are not simulated");
    *executable = executables.add(*graphs[graph]);
  }

  void cuGraphLaunch(Handle executable, Handle stream) {
    requireContext();
    for (const auto &step : *executables[executable])
      enqueue(stream, step);
  }

  void cuGraphDestroy(Handle graph) { graphs.remove(graph); }
  void cuGraphExecDestroy(Handle executable) { executables.remove(executable); }

  void cuEventCreate(Handle *event, unsigned flags) {
    requireContext();
    require(flags == 0, kInvalidValue, "the flags are not simulated");
    *event = events.add();
  }

  void cuEventDestroy(Handle event) { events.remove(event); }

  void cuEventRecord(Handle handle, Handle stream) {
    requireContext();
    events[handle]->reset();
    enqueue(stream, [event = events[handle]] { *event = std::chrono::steady_clock::now(); });
  }

  void cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
    requireContext();
    require(*events[start] && *events[end], kInvalidHandle, "an event has not happened");
    *milliseconds =
        std::chrono::duration<float, std::milli>(**events[end] - **events[start]).count();
  }

  std::mutex mutex;

private:
  void requireDevice(int device) const {
    require(isInitialized, kNotInitialized, "cuInit has not been called");
    require(device == 0, kInvalidValue, "there is no such device");
  }

  void requireContext() const {
    require(contextDepth > 0 && retains > 0, kInvalidContext, "no context is current");
  }

  void *resolve(Address address, size_t bytes) const {
    require(address != 0, kInvalidValue, "an address is null");
    if (!Gpu::isDeviceAddress(address))
      return reinterpret_cast<void *>(address);
    Region region = gpu.regionAt(address);
    require(region.base && bytes <= size_t(region.size), kInvalidValue,
            "a range of device memory is not within one allocation");
    return region.base;
  }

  void enqueue(Handle handle, std::function<void()> step) {
    Stream &stream = *streams[handle];
    (stream.captured ? *stream.captured : stream.work).push_back(std::move(step));
  }

  void synchronize(Stream &stream) {
    require(!stream.captured, kCaptureUnsupported, "the stream is capturing");
    for (const auto &step : std::exchange(stream.work, {}))
      step();
  }

  bool isInitialized = false;
  int retains = 0;
  Gpu gpu;
  Handles<runtime::SharedObject> modules;
  Handles<Function> functions;
  Handles<Stream> streams;
  Handles<Work> graphs, executables;
  Handles<Event> events;
};

/// Never destroyed, since a model may be freed while the process ends.
SimulatedDriver &theDriver() {
  static SimulatedDriver &instance = *new SimulatedDriver;
  return instance;
}

template <auto method, typename... Parameters>
Result call(Parameters... arguments) noexcept {
  try {
    std::lock_guard lock(theDriver().mutex);
    (theDriver().*method)(arguments...);
    return kSuccess;
  } catch (const Refusal &refusal) {
    lastRefusal = refusal;
  } catch (const runtime::Error &error) {
    lastRefusal = {error.cause == runtime::Cause::OutOfMemory ? kOutOfMemory : kNotFound,
                   error.what()};
  } catch (const std::bad_alloc &) {
    lastRefusal = {kOutOfMemory, "out of memory"};
  }
  return lastRefusal.result;
}

} // namespace
} // namespace kiln::simulator

void *kiln_simulator_find(const char *symbol) {
  using namespace kiln::simulator;
#define KILN_FIND(name, suffix, ...)                                                               \
  if (std::strcmp(symbol, #name #suffix) == 0)                                                     \
    return reinterpret_cast<void *>(call<&SimulatedDriver::name, __VA_ARGS__>);
  KILN_CUDA_FUNCTIONS(KILN_FIND)
#undef KILN_FIND
  return nullptr;
}
