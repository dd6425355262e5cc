#include "lib/Runtime/Execution/Executor.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Cuda/Session.h"
#include "lib/Runtime/Execution/StateStore.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <exception>
#include <mutex>

using namespace kiln::runtime;

static void expect(bool condition, const char *problem) {
  if (!condition)
    throw Error(Cause::RunFailed, "internal error: the model's code ", problem);
}

/// A size that has overflowed in generated code arrives as a negative one.
static size_t toSize(int64_t bytes) {
  if (bytes < 0)
    throw Error(Cause::OutOfMemory, "the model needs more memory than can be addressed");
  return bytes;
}

struct kiln::abi::Call {
  Executor &executor;
  const Invocation &invocation;
  std::exception_ptr failure;
  cuda::Session *gpu = invocation.gpu;
  Workspace &workspace = invocation.workspace;
  Budget &budget = invocation.budget;
  Watch &watch = invocation.watch;

  void *arena(int64_t bytes) {
    budget.spend(toSize(bytes));
    return gpu ? gpu->arena(bytes) : workspace.arena.reserve(bytes);
  }

  void *reserve(int64_t slot, int64_t bytes) {
    expect(slot >= 0, "reserved a negative slot");
    // A loop in older code has no poll of its own.
    watch.check();
    return budget.spendOnSlot(slot, toSize(bytes), [&]() -> void * {
      if (gpu)
        return gpu->slot(slot, bytes);
      if (size_t(slot) >= workspace.slots.size())
        workspace.slots.resize(size_t(slot) + 1);
      return workspace.slots[slot].reserve(bytes);
    });
  }

  void *output(int64_t index, const int64_t *shape) {
    expect(size_t(index) < invocation.outputCount && !executor.produced[index],
           "asked for an output that it does not have");
    executor.produced[index] = true;
    void *memory = invocation.outputs.allocateOutput(index, shape);
    return gpu ? gpu->output(index, shape, memory) : memory;
  }

  const void *readState(int64_t index, int64_t *shape) {
    return statesWith(index).read(index, shape, gpu);
  }

  void *writeState(int64_t index, const int64_t *shape) {
    return statesWith(index).write(index, shape, gpu, budget);
  }

  void *editState(int64_t index, int64_t *shape) {
    expect(!gpu, "edited a state on a GPU");
    return statesWith(index).edit(index, shape);
  }

  void keepState(int64_t index, const int64_t *shape) { statesWith(index).keep(index, shape); }

  void *extend(void *memory, int64_t usedBytes, int64_t bytes) {
    size_t used = toSize(usedBytes), size = toSize(bytes);
    return budget.spendOnGrowth(memory, used, size, [&] {
      return gpu ? gpu->extendSlot(memory, used, size) : extendOnHost(memory, used, size);
    });
  }

  void preserve(void *tensor, int64_t bytes, const int64_t *offsets, int64_t count, int64_t run,
                int64_t elementBytes) {
    expect(!gpu && elementBytes > 0, "preserved what it cannot read");
    workspace.journal.preserve({static_cast<std::byte *>(tensor), toSize(bytes)},
                               {offsets, toSize(count)}, toSize(run), elementBytes, budget);
  }

  void launch(Kernel kernel, const void *arguments, int64_t tasks, int64_t scratchBytes,
              int64_t site) {
    expect(size_t(site) < invocation.manifest.sites.size(), "launched an unknown kernel");
    runSite(site, arguments,
            [&] { return runTasks(kernel, arguments, tasks, toSize(scratchBytes)); });
  }

  void callExternal(const int64_t *words, int64_t inputs, int64_t outputs, int64_t site) {
    expect(size_t(site) < invocation.manifest.sites.size(), "called an unknown external kernel");
    const std::string &symbol = invocation.manifest.sites[site]->kernel;
    // A model's kernels are settled when it is loaded, but weights can be bound without that.
    if (!invocation.externalKernels[site])
      throw Error(Cause::InvalidArgument, "preparing it needs the external kernel ", quote(symbol),
                  "; use --kernels");
    std::vector<kiln_tensor> &tensors = executor.tensors;
    tensors.clear();
    for (const int64_t *next = words; std::ssize(tensors) < inputs + outputs; next += 3 + next[2])
      tensors.push_back(
          {std::bit_cast<void *>(next[0]), next + 3, int32_t(next[2]), kiln_dtype(next[1])});
    // The kernel gets a copy of the outputs, so that one that it points elsewhere is noticed.
    for (int64_t i = 0; i < outputs; ++i)
      tensors.push_back(tensors[inputs + i]);
    std::span made = std::span(tensors).subspan(inputs, outputs);
    std::span given = std::span(tensors).last(outputs);
    executor.externalDurations.resize(invocation.manifest.sites.size(), Clock::duration::max());
    runSite(site, words, [&] {
      kiln_kernel kernel = invocation.externalKernels[site];
      int32_t status = 0;
      watch.runForeign(executor.externalDurations[site], [&] {
        status = kernel(tensors.data(), inputs, given.data(), given.size());
      });
      return Fault{status != 0, {status}};
    });
    if (!std::ranges::equal(made, given, {}, &kiln_tensor::data, &kiln_tensor::data))
      throw Error(Cause::RunFailed, "the external kernel ", quote(symbol),
                  " changed an output's `data`; it must fill the memory that it is given");
  }

  void launchOnGpu(int64_t kernel, const void *arguments, int64_t blocks, int64_t scratchBytes,
                   int64_t site) {
    expect(gpu && size_t(kernel) < invocation.manifest.gpu->kernels.size() &&
               size_t(site) < invocation.manifest.sites.size(),
           "launched an unknown kernel");
    watch.check();
    budget.spendOnScratch(toSize(scratchBytes));
    gpu->launch(kernel, arguments, blocks, scratchBytes, site);
    if (!invocation.profile.empty() && blocks > 0)
      countWork(site, arguments);
  }

  void copyOnGpu(void *to, const void *from, int64_t bytes) {
    expect(gpu, "copied on a GPU that it does not have");
    gpu->copy(to, from, toSize(bytes));
  }

  void readFromGpu(void *to, const void *from, int64_t bytes) {
    expect(gpu, "read from a GPU that it does not have");
    gpu->read(to, from, toSize(bytes));
    watch.check();
  }

  void fail(const char *message, const int64_t *values, int64_t count) {
    // A kernel that is still queued may hold the real cause.
    if (gpu)
      gpu->settle();
    throw Error(Cause::RunFailed, substitute(message, {values, size_t(count)}));
  }

  /// Exceptions cannot pass through generated code, so they wait here until it has returned.
  template <typename Action>
  bool attempt(Action action) noexcept {
    try {
      action();
      return true;
    } catch (...) {
      if (!failure)
        failure = std::current_exception();
      return false;
    }
  }

private:
  void *extendOnHost(void *memory, size_t used, size_t size) {
    for (ElasticMemory &slot : workspace.slots)
      if (slot.data() == memory)
        return slot.extend(used, size);
    void *moved = invocation.states ? invocation.states->extend(memory, used, size) : nullptr;
    expect(moved, "extended memory that it does not own");
    workspace.journal.follow(static_cast<std::byte *>(memory), static_cast<std::byte *>(moved));
    return moved;
  }

  StateStore &statesWith(int64_t index) const {
    expect(invocation.states && size_t(index) < invocation.states->size(), "used an unknown state");
    return *invocation.states;
  }

  /// `work` returns a `Fault`.
  template <typename Work>
  void runSite(int64_t site, const void *arguments, Work work) {
    bool timed = !invocation.profile.empty();
    int64_t start = timed ? now() : 0;
    Fault fault = work();
    if (timed) {
      invocation.profile[site].launches += 1;
      invocation.profile[site].nanoseconds += now() - start;
      countWork(site, arguments);
    }
    watch.check();
    if (fault.code)
      reportFault(fault, *invocation.manifest.sites[site]);
  }

  void countWork(int64_t number, const void *arguments) const {
    const manifest::SiteT &site = *invocation.manifest.sites[number];
    const int64_t *work = static_cast<const int64_t *>(arguments) + site.work_at;
    invocation.profile[number].flops += double(site.work_at ? work[0] : site.flops);
    invocation.profile[number].bytes += double(site.work_at ? work[1] : site.bytes);
  }

  static int64_t now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  /// Returns the fault of the lowest task that has one, which no thread count changes.
  Fault runTasks(Kernel kernel, const void *arguments, int64_t tasks, size_t scratchBytes) {
    // Whole pages, so that no core prefetches another's scratch memory.
    size_t stride = alignUp(scratchBytes, 4096), total;
    if (__builtin_mul_overflow(stride, size_t(executor.threads()), &total))
      total = SIZE_MAX;
    budget.spendOnScratch(total);
    std::byte *scratch = workspace.scratch.reserve(total);

    struct {
      std::mutex mutex;
      int64_t task = INT64_MAX;
      Fault fault = {};
    } lowest;
    auto runTask = [=, &lowest, &watch = watch](int64_t task, int thread) {
      if (thread != 0)
        watch.attachWorker();
      Fault fault = {};
      kernel(arguments, task, scratch + thread * stride, &fault);
      if (!fault.code) [[likely]]
        return;
      std::lock_guard lock(lowest.mutex);
      if (task < lowest.task) {
        lowest.task = task;
        lowest.fault = fault;
      }
    };
    executor.pool.forEach(tasks, runTask, [&watch = watch] { return watch.poll(); });
    return lowest.fault;
  }
};

namespace kiln::runtime {

using abi::Call;

void reportFault(const abi::Fault &fault, const manifest::SiteT &site) {
  expect(size_t(fault.code) - 1 < site.faults.size(), "reported an unknown fault");
  throw Error(Cause::RunFailed, substitute(site.faults[fault.code - 1], fault.values));
}

template <auto action, typename... Arguments>
static int64_t statusOf(Call *call, Arguments... arguments) {
  return !call->attempt([&] { (call->*action)(arguments...); });
}

template <auto allocate, typename... Arguments>
static auto memoryOrNull(Call *call, Arguments... arguments)
    -> decltype((call->*allocate)(arguments...)) {
  decltype((call->*allocate)(arguments...)) memory = nullptr;
  call->attempt([&] { memory = (call->*allocate)(arguments...); });
  return memory;
}

static constexpr abi::HostTable kHostTable = {
    .arena = memoryOrNull<&Call::arena>,
    .reserve = memoryOrNull<&Call::reserve>,
    .output = memoryOrNull<&Call::output>,
    .launch = statusOf<&Call::launch>,
    .fail = [](Call *call, auto... arguments) { statusOf<&Call::fail>(call, arguments...); },
    .readState = memoryOrNull<&Call::readState, int64_t, int64_t *>,
    .writeState = memoryOrNull<&Call::writeState>,
    .launchOnGpu = statusOf<&Call::launchOnGpu>,
    .copyOnGpu = statusOf<&Call::copyOnGpu>,
    .readFromGpu = statusOf<&Call::readFromGpu>,
    .editState = memoryOrNull<&Call::editState, int64_t, int64_t *>,
    .keepState = statusOf<&Call::keepState>,
    .extend = memoryOrNull<&Call::extend>,
    .preserve = statusOf<&Call::preserve>,
    .callExternal = statusOf<&Call::callExternal>,
};

void Executor::run(const Invocation &invocation) {
  produced.assign(invocation.outputCount, false);
  Call call{*this, invocation, nullptr};
  int64_t status =
      invocation.entry(&kHostTable, &call, invocation.inputs, invocation.weights, invocation.sizes);
  // The code may have left at a poll.
  if (status != 0)
    call.attempt([&] { invocation.watch.check(); });
  else if (invocation.asksBeforeCommit && !invocation.gpu)
    call.attempt([&] { invocation.watch.checkInterruption(); });
  if (call.failure) {
    invocation.workspace.journal.undo();
    std::rethrow_exception(call.failure);
  }
  invocation.workspace.journal.clear();
  expect(status == 0, "failed without a reason");
  expect(std::find(produced.begin(), produced.end(), false) == produced.end(),
         "left out an output");
}

} // namespace kiln::runtime
