#include "lib/Runtime/Simulator/SimulatedDriver.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/SharedObject.h"
#include "lib/Runtime/Simulator/AddressSpace.h"
#include "lib/Runtime/Simulator/SimulatedGraph.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <mutex>

namespace kiln::simulator {
namespace {

using namespace runtime::cuda;

constexpr int kDevices = 2;

struct Stream {
  /// Whether it waits for the default stream.
  bool isBlocking = false;
  std::vector<Step> work;
};

struct Function {
  Handle module;
  std::string name;
  const Kernel *kernel;
  int64_t mostSharedBytes = kDefaultSharedBytes;
};

using Event = std::optional<std::chrono::steady_clock::time_point>;

/// The primary context of a device. Its handles mean nothing in another.
struct Context {
  int retains = 0;
  Stream defaultStream;
  Handles<runtime::SharedObject> modules;
  Handles<Function> functions;
  Handles<Stream> streams;
  Handles<GraphDefinition> graphs;
  Handles<GraphInstance> executables;
  Handles<Event> events;
};

/// Plain data, so that it outlasts the destructors that free models as a thread ends.
thread_local struct {
  std::array<int, 8> devices;
  size_t depth;
} contextStack;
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

  void cuDeviceGetCount(int *count) {
    requireDevice(0);
    *count = kDevices;
  }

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
    ++contexts[device].retains;
    *context = &contexts[device];
  }

  void cuDevicePrimaryCtxRelease(int device) {
    requireDevice(device);
    Context &context = contexts[device];
    require(context.retains > 0, kInvalidContext, "the context is not retained");
    if (--context.retains > 0)
      return;
    require(!memory.hasAllocations(device) && context.modules.objects.empty() &&
                context.streams.objects.empty() && context.graphs.objects.empty() &&
                context.executables.objects.empty() && context.events.objects.empty(),
            kIllegalState, "memory or handles have leaked");
    require(!std::ranges::count(std::span(contextStack.devices).first(contextStack.depth), device),
            kIllegalState, "the context is still current");
  }

  void cuCtxPushCurrent(Handle context) {
    auto found =
        std::ranges::find(contexts, context, [](Context &each) -> Handle { return &each; });
    require(found != contexts.end() && found->retains > 0, kInvalidContext,
            "the context is not retained");
    require(contextStack.depth < contextStack.devices.size(), kIllegalState,
            "contexts are pushed and never popped");
    contextStack.devices[contextStack.depth++] = int(found - contexts.begin());
  }

  void cuCtxPopCurrent(Handle *context) {
    *context = &current();
    --contextStack.depth;
  }

  /// An image is a shared object that exports a `Kernel` for each function.
  void cuModuleLoadData(Handle *module, const void *image) {
    Context &context = current();
    require(std::strncmp(static_cast<const char *>(image), ELFMAG, SELFMAG) == 0, kInvalidImage,
            "the image was not compiled for the simulator");
    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof header);
    size_t size = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
    *module = context.modules.add(std::span(static_cast<const std::byte *>(image), size));
  }

  void cuModuleLoadDataEx(Handle *module, const void *image, unsigned count, int *options,
                          void **) {
    for (int option : std::span(options, count))
      require(option == kJitErrorLog || option == kJitErrorLogBytes, kInvalidValue,
              "the option is not simulated");
    cuModuleLoadData(module, image);
  }

  void cuModuleUnload(Handle module) {
    current().modules.remove(module);
    std::erase_if(current().functions.objects,
                  [&](auto &entry) { return entry.second->module == module; });
  }

  void cuModuleGetFunction(Handle *function, Handle module, const char *name) {
    auto *kernel = reinterpret_cast<const Kernel *>(current().modules[module]->entry(name));
    *function = current().functions.add(Function{module, name, kernel});
  }

  void cuFuncSetAttribute(Handle function, int attribute, int value) {
    require(attribute == kMaxDynamicSharedBytes, kInvalidValue, "the attribute is not simulated");
    require(value >= 0 && value <= Gpu::kMostSharedBytes, kInvalidValue,
            "a kernel asks for more shared memory than a block can have");
    current().functions[function]->mostSharedBytes = value;
  }

  void cuMemAlloc(Address *address, size_t bytes) {
    *address = memory.allocate(bytes, currentDevice());
  }

  /// The real one need not wait for work that uses the memory, so this one does not.
  void cuMemFree(Address address) {
    current();
    memory.free(address);
  }

  void cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    require((flags & ~kMappedOnDevice) == 0, kInvalidValue, "the flags are not simulated");
    *pointer = memory.allocatePinned(bytes, currentDevice(), flags == kMappedOnDevice);
  }

  void cuMemHostGetDevicePointer(Address *address, void *pointer, unsigned flags) {
    current();
    require(flags == 0, kInvalidValue, "the flags must be 0");
    *address = memory.mappingOf(pointer);
  }

  void cuMemFreeHost(void *pointer) {
    current();
    memory.freePinned(pointer);
  }

  /// Memory that the driver does not know is no error.
  void cuPointerGetAttributes(unsigned count, int *attributes, void **values, Address address) {
    requireDevice(0);
    const AddressSpace::Allocation *found = memory.find(address);
    for (unsigned i = 0; i < count; ++i) {
      auto *number = static_cast<int *>(values[i]);
      switch (attributes[i]) {
      case kPointerContext:
        *static_cast<Handle *>(values[i]) = found ? &contexts[found->device] : nullptr;
        break;
      case kPointerMemoryType:
        *number = !found ? 0 : found->onDevice ? kHostMemory : kDeviceMemory;
        break;
      case kPointerIsManaged:
        *number = 0;
        break;
      case kPointerDevice:
        *number = found ? found->device : -2;
        break;
      default:
        throw Refusal{kInvalidValue, "the attribute is not simulated"};
      }
    }
  }

  void cuMemcpyAsync(Address to, Address from, size_t bytes, Handle stream) {
    streamOf(stream).work.push_back(copyStep(to, from, bytes));
  }

  void cuLaunchKernel(Handle function, unsigned blocks, unsigned gridY, unsigned gridZ,
                      unsigned threads, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                      Handle stream, void **parameters, void **extra) {
    streamOf(stream).work.push_back(launchStep({function,
                                                {blocks, gridY, gridZ},
                                                {threads, blockY, blockZ},
                                                sharedBytes,
                                                parameters,
                                                extra}));
  }

  void cuLaunchKernelEx(const LaunchConfig *config, Handle function, void **parameters,
                        void **extra) {
    bool overlaps = false;
    for (const LaunchAttribute &attribute : std::span(config->attributes, config->attributeCount)) {
      require(attribute.id == kProgrammaticSerialization, kInvalidValue,
              "the attribute is not simulated");
      overlaps = attribute.value;
    }
    const unsigned *grid = config->grid, *block = config->block;
    KernelNode launch{function,
                      {grid[0], grid[1], grid[2]},
                      {block[0], block[1], block[2]},
                      config->sharedBytes,
                      parameters,
                      extra};
    streamOf(config->stream).work.push_back(launchStep(launch, overlaps));
  }

  void cuStreamCreate(Handle *stream, unsigned flags) {
    require(flags == kBlockingStream || flags == kNonBlockingStream, kInvalidValue,
            "the flags are unknown");
    *stream = current().streams.add(Stream{.isBlocking = flags == kBlockingStream});
  }

  void cuStreamDestroy(Handle handle) {
    std::shared_ptr<Stream> stream = current().streams[handle];
    current().streams.remove(handle);
    synchronize(*stream);
  }

  void cuStreamSynchronize(Handle stream) { synchronize(streamOf(stream)); }

  void cuStreamIsCapturing(Handle stream, int *status) {
    streamOf(stream);
    *status = kNotCapturing;
  }

  void cuGraphCreate(Handle *graph, unsigned flags) {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    *graph = current().graphs.add();
  }

  void cuGraphAddKernelNode(Handle *node, Handle graph, const Handle *after, size_t count,
                            const KernelNode *kernel) {
    *node = addNode(graph, {after, count}, launchStep(*kernel), /*isKernel=*/true);
  }

  void cuGraphAddMemcpyNode(Handle *node, Handle graph, const Handle *after, size_t count,
                            const CopyNode *copy, Handle context) {
    *node = addNode(graph, {after, count}, copyStep(*copy, context), /*isKernel=*/false);
  }

  void cuGraphAddDependencies(Handle graph, const Handle *from, const Handle *to,
                              const EdgeData *data, size_t count) {
    for (size_t i = 0; i < count; ++i)
      current().graphs[graph]->addEdge(from[i], to[i], data ? data[i] : EdgeData());
  }

  void cuGraphInstantiateWithFlags(Handle *executable, Handle graph, unsigned long long flags) {
    require(flags == 0, kInvalidValue, "the flags are not simulated");
    *executable = current().executables.add(current().graphs[graph]);
  }

  void cuGraphExecKernelNodeSetParams(Handle executable, Handle node, const KernelNode *kernel) {
    current().executables[executable]->replace(node, launchStep(*kernel), /*isKernel=*/true);
  }

  void cuGraphExecMemcpyNodeSetParams(Handle executable, Handle node, const CopyNode *copy,
                                      Handle context) {
    current().executables[executable]->replace(node, copyStep(*copy, context), /*isKernel=*/false);
  }

  /// A later update does not reach this launch.
  void cuGraphLaunch(Handle executable, Handle stream) {
    std::ranges::copy(current().executables[executable]->steps(),
                      std::back_inserter(streamOf(stream).work));
  }

  void cuGraphDestroy(Handle graph) { current().graphs.remove(graph); }
  void cuGraphExecDestroy(Handle executable) { current().executables.remove(executable); }

  void cuEventCreate(Handle *event, unsigned flags) {
    require(flags == 0, kInvalidValue, "the flags are not simulated");
    *event = current().events.add();
  }

  void cuEventDestroy(Handle event) { current().events.remove(event); }

  void cuEventRecord(Handle handle, Handle stream) {
    std::shared_ptr<Event> event = current().events[handle];
    event->reset();
    streamOf(stream).work.emplace_back([event] { *event = std::chrono::steady_clock::now(); });
  }

  void cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
    const Event &first = *current().events[start], &last = *current().events[end];
    if (!first || !last)
      throw Refusal{kInvalidHandle, "an event has not happened"};
    *milliseconds = std::chrono::duration<float, std::milli>(*last - *first).count();
  }

  std::mutex mutex;

private:
  void requireDevice(int device) const {
    require(isInitialized, kNotInitialized, "cuInit has not been called");
    require(device >= 0 && device < kDevices, kInvalidDevice, "there is no such device");
  }

  int currentDevice() const {
    require(contextStack.depth > 0, kInvalidContext, "no context is current");
    int device = contextStack.devices[contextStack.depth - 1];
    require(contexts[device].retains > 0, kInvalidContext, "the current context is released");
    return device;
  }

  Context &current() { return contexts[currentDevice()]; }

  Stream &streamOf(Handle handle) {
    bool isDefault = !handle || reinterpret_cast<size_t>(handle) == kLegacyStream;
    return isDefault ? current().defaultStream : *current().streams[handle];
  }

  void synchronize(Stream &stream) {
    if (stream.isBlocking)
      synchronize(current().defaultStream);
    for (const Step &step : std::exchange(stream.work, {}))
      step();
  }

  Step copyStep(Address to, Address from, size_t bytes) {
    require(to + bytes <= from || from + bytes <= to, kInvalidValue, "the two ranges overlap");
    memory.resolve(to, bytes);
    memory.resolve(from, bytes);
    return [=, this, wasKnown = std::pair<bool, bool>(memory.find(to), memory.find(from))] {
      require((!wasKnown.first || memory.find(to)) && (!wasKnown.second || memory.find(from)),
              kIllegalAddress, "memory was freed before its copy ran");
      std::memcpy(memory.resolve(to, bytes), memory.resolve(from, bytes), bytes);
    };
  }

  Step copyStep(const CopyNode &copy, Handle context) {
    require(context == &current(), kInvalidContext, "the copy is for another context");
    require(copy.bytes > 0 && copy.height == 1 && copy.depth == 1, kInvalidValue,
            "a copy in a graph must have one dimension, and cannot be empty");
    for (const CopyNode::Side &side : {copy.from, copy.to}) {
      const AddressSpace::Allocation *found = memory.find(side.device);
      require(side.memoryType == kDeviceMemory && found && !found->onDevice &&
                  found->device == currentDevice(),
              kInvalidValue, "a copy in a graph names memory that is not this device's");
    }
    return copyStep(copy.to.device, copy.from.device, copy.bytes);
  }

  Step launchStep(const KernelNode &launch, bool overlaps = false) {
    Context &context = current();
    const Function &function = *context.functions[launch.function];
    unsigned blocks = launch.grid[0], threads = launch.block[0], sharedBytes = launch.sharedBytes;
    require(launch.grid[1] == 1 && launch.grid[2] == 1 && launch.block[1] == 1 &&
                launch.block[2] == 1 && !launch.extra,
            kInvalidValue, "only one dimension and a list of parameters are simulated");
    require(blocks >= 1 && blocks <= Gpu::kMostBlocks, kInvalidValue,
            "the number of blocks is beyond the limits");
    require(threads >= 1 && threads <= Gpu::kMostThreads && threads == function.kernel->threads,
            kInvalidValue, "the number of threads is beyond the limits, or not the kernel's");
    require(sharedBytes <= function.mostSharedBytes, kInvalidValue,
            "the launch asks for more shared memory than the kernel was allowed");
    std::vector<uint64_t> arguments(std::strlen(function.kernel->signature));
    for (size_t i = 0; i < arguments.size(); ++i)
      std::memcpy(&arguments[i], launch.parameters[i], sizeof arguments[i]);
    return [=, this, &context, handle = launch.function, device = currentDevice()] {
      const Function &launched = *context.functions[handle];
      for (size_t i = 0; i < arguments.size(); ++i) {
        const AddressSpace::Allocation *found = memory.find(arguments[i]);
        require(launched.kernel->signature[i] == kInteger || !found || found->device == device,
                kIllegalAddress, "a kernel was given another GPU's memory");
      }
      try {
        int64_t loaded = gpu.run(*launched.kernel, blocks, sharedBytes, arguments, overlaps);
        if (std::getenv("KILN_SIM_TRAFFIC"))
          std::fputs(
              runtime::concat(launched.name, ": ", blocks, " blocks load ", loaded, " bytes\n")
                  .c_str(),
              stderr);
      } catch (const runtime::Error &error) {
        throw Refusal{kLaunchFailed, "kernel " + launched.name + ", " + error.what()};
      }
    };
  }

  Handle addNode(Handle handle, std::span<const Handle> after, Step step, bool isKernel) {
    GraphDefinition &graph = *current().graphs[handle];
    Handle node = graph.addNode(std::move(step), isKernel);
    for (Handle before : after)
      graph.addEdge(before, node, {});
    return node;
  }

  bool isInitialized = false;
  Gpu gpu;
  AddressSpace memory{gpu};
  std::array<Context, kDevices> contexts;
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

void kiln_simulator_set_poll(int64_t (*poll)()) { kiln::simulator::Gpu::poll = poll; }

void *kiln_simulator_find(const char *symbol) {
  using namespace kiln::simulator;
#define KILN_FIND(name, suffix, ...)                                                               \
  if (std::strcmp(symbol, #name #suffix) == 0)                                                     \
    return reinterpret_cast<void *>(call<&SimulatedDriver::name, __VA_ARGS__>);
  KILN_CUDA_FUNCTIONS(KILN_FIND)
#undef KILN_FIND
  return nullptr;
}
