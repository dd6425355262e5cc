// The C API: checks pointers, and turns exceptions into statuses.
#include "lib/Runtime/CApi.h"

#include "lib/Runtime/Artifact/Describe.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/Context.h"
#include "lib/Runtime/ModelInfo.h"
#include "lib/Runtime/Weights/Binding.h"

#include <cstdio>
#include <mutex>

using namespace kiln::runtime;

static_assert(KILN_INVALID_ARGUMENT == int(Cause::InvalidArgument) &&
              KILN_IO_ERROR == int(Cause::Io) && KILN_BAD_FILE == int(Cause::BadFile) &&
              KILN_UNSUPPORTED == int(Cause::Unsupported) &&
              KILN_RUN_FAILED == int(Cause::RunFailed) &&
              KILN_OUT_OF_MEMORY == int(Cause::OutOfMemory) &&
              KILN_CANCELLED == int(Cause::Cancelled) && KILN_TIMED_OUT == int(Cause::TimedOut));

struct kiln_model {
  kiln_model(Artifact artifact, std::optional<int> device, const KernelSource &kernels = nullptr)
      : model(std::move(artifact), device, kernels), info(model.manifest()) {}

  Model model;
  ModelInfo info;
  /// Made when it is first asked for.
  mutable std::string description;
  mutable std::mutex descriptionMutex;
};

struct kiln_context {
  Context context;
  kiln_site_info site;
};

namespace {

thread_local std::string lastError;

kiln_status fail(kiln_status status, const char *message) noexcept {
  try {
    lastError = message;
  } catch (const std::bad_alloc &) {
    lastError.clear();
  }
  return status;
}

template <typename Action>
kiln_status guard(Action action) noexcept {
  try {
    action();
    return KILN_OK;
  } catch (const Error &error) {
    return fail(kiln_status(error.cause), error.what());
  } catch (const std::bad_alloc &) {
    return fail(KILN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception &error) {
    return fail(KILN_RUN_FAILED, error.what());
  }
}

template <typename T>
T *nonNull(T *pointer, const char *name) {
  if (!pointer)
    throw Error(Cause::InvalidArgument, "the argument '", name, "' is null");
  return pointer;
}

template <typename T>
std::span<T> arrayOf(T *items, size_t count, const char *name) {
  return {count ? nonNull(items, name) : items, count};
}

template <typename T>
const T *itemOrNull(const std::vector<T> &items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

const Artifact &artifactOf(const kiln_model *model) {
  return nonNull(model, "model")->model.artifact();
}

const ModelInfo::Method *methodOf(const kiln_model *model, size_t method) {
  return model ? itemOrNull(model->info.methods, method) : nullptr;
}

std::vector<NamedTensor> toStateDict(std::span<const char *const> names,
                                     std::span<const kiln_tensor> tensors) {
  std::vector<NamedTensor> stateDict;
  for (size_t i = 0; i < names.size(); ++i) {
    checkedBytes(tensors[i], "parameter", nonNull(names[i], "names[i]"));
    stateDict.push_back({names[i], viewOf(tensors[i])});
  }
  return stateDict;
}

/// `warns` is whether to report the parameters that `flags` allows to be missing.
kiln_status bind(const kiln_model *model, const char *const *names, const kiln_tensor *tensors,
                 size_t count, const char *prefix, uint32_t flags, bool warns, int32_t threads,
                 kiln_model **bound) {
  return guard([&] {
    nonNull(bound, "bound");
    if (flags & ~uint32_t(KILN_BIND_ALLOW_MISSING | KILN_BIND_ALLOW_UNKNOWN))
      throw Error(Cause::InvalidArgument, "unknown flags: ", flags);
    const Artifact &artifact = artifactOf(model);
    std::vector<NamedTensor> stateDict =
        toStateDict(arrayOf(names, count, "names"), arrayOf(tensors, count, "tensors"));
    Renaming renaming{.add = prefix ? prefix : ""};
    NameCheck check(*artifact.manifest, {names, names + count}, renaming);
    if (!check.unknown.empty() && !(flags & KILN_BIND_ALLOW_UNKNOWN))
      throw Error(Cause::InvalidArgument,
                  check.describeUnknown({.strip = "what to take off the names",
                                         .add = "the argument 'prefix'",
                                         .ignoreUnknown = "KILN_BIND_ALLOW_UNKNOWN"}));
    if (!check.missing.empty() && !(flags & KILN_BIND_ALLOW_MISSING))
      throw Error(Cause::InvalidArgument, check.describeMissing());
    auto made = std::make_unique<kiln_model>(
        bindWeights(artifact, stateDict, renaming, threads, model->model.kernelSource()),
        model->model.device(), model->model.kernelSource());
    if (!check.missing.empty() && warns)
      std::fprintf(stderr, "kiln_model_bind: warning: %s; the old values stay\n",
                   check.describeMissing().c_str());
    *bound = made.release();
  });
}

} // namespace

kiln_status kiln::runtime::loadModel(const char *path, std::optional<int> device,
                                     std::span<const std::string> kernels, int32_t threads,
                                     kiln_model **model) {
  return guard([&] {
    nonNull(model, "model");
    *model = new kiln_model(Artifact::load(nonNull(path, "path"), threads), device,
                            openKernelLibraries(kernels));
  });
}

kiln_status kiln::runtime::borrowModel(Bytes contents, std::optional<int> device,
                                       std::span<const std::string> kernels, int32_t threads,
                                       kiln_model **model) {
  return guard([&] {
    *model = new kiln_model(Artifact::borrowMemory(contents, threads), device,
                            openKernelLibraries(kernels));
  });
}

const kiln::manifest::ManifestT &kiln::runtime::manifestOf(const kiln_model &model) {
  return model.model.manifest();
}

void kiln::runtime::setStream(kiln_context &context, void *stream) {
  context.context.setStream(stream);
}

void kiln::runtime::setInterruption(kiln_context &context, bool (*isInterrupted)()) {
  context.context.watch().setInterruption(isInterrupted);
}

const kiln_tensor &kiln::runtime::outputOf(const kiln_context &context, size_t index) {
  return context.context.output(index);
}

const char *kiln_last_error(void) { return lastError.c_str(); }

const char *kiln_version(void) { return KILN_VERSION; }

kiln_status kiln_register_kernel(const char *symbol, kiln_kernel kernel) {
  return guard([&] { registerKernel(nonNull(symbol, "symbol"), kernel); });
}

kiln_status kiln_model_load(const char *path, int32_t threads, kiln_model **model) {
  return loadModel(path, std::nullopt, {}, threads, model);
}

kiln_status kiln_model_load_on_device(const char *path, int32_t device, int32_t threads,
                                      kiln_model **model) {
  return loadModel(path, device, {}, threads, model);
}

kiln_status kiln_model_load_memory(const void *data, size_t size, int32_t threads,
                                   kiln_model **model) {
  return guard([&] {
    nonNull(model, "model");
    Bytes contents = arrayOf(static_cast<const std::byte *>(data), size, "data");
    *model = new kiln_model(Artifact::loadMemory(contents, threads), std::nullopt);
  });
}

kiln_status kiln_model_bind(const kiln_model *model, const char *const *names,
                            const kiln_tensor *tensors, size_t count, const char *prefix,
                            int32_t threads, kiln_model **bound) {
  return bind(model, names, tensors, count, prefix, KILN_BIND_ALLOW_MISSING, /*warns=*/true,
              threads, bound);
}

kiln_status kiln_model_bind_checked(const kiln_model *model, const char *const *names,
                                    const kiln_tensor *tensors, size_t count, const char *prefix,
                                    uint32_t flags, int32_t threads, kiln_model **bound) {
  return bind(model, names, tensors, count, prefix, flags, /*warns=*/false, threads, bound);
}

kiln_status kiln_model_save(const kiln_model *model, const char *path, uint32_t flags) {
  return guard([&] {
    if (flags & ~uint32_t(KILN_SAVE_WITHOUT_WEIGHTS))
      throw Error(Cause::InvalidArgument, "unknown flags: ", flags);
    const Artifact &artifact = artifactOf(model);
    (flags ? artifact.withoutWeights() : artifact).save(nonNull(path, "path"));
  });
}

void kiln_model_free(kiln_model *model) { delete model; }

const kiln_method_info *kiln_model_method(const kiln_model *model, size_t method) {
  const ModelInfo::Method *found = methodOf(model, method);
  return found ? &found->info : nullptr;
}

const kiln_tensor_info *kiln_model_input(const kiln_model *model, size_t method, size_t index) {
  const ModelInfo::Method *found = methodOf(model, method);
  return found ? itemOrNull(found->inputs, index) : nullptr;
}

const kiln_tensor_info *kiln_model_output(const kiln_model *model, size_t method, size_t index) {
  const ModelInfo::Method *found = methodOf(model, method);
  return found ? itemOrNull(found->outputs, index) : nullptr;
}

const kiln_tensor_info *kiln_model_parameter(const kiln_model *model, size_t index) {
  return model ? itemOrNull(model->info.parameters, index) : nullptr;
}

kiln_status kiln_model_find_method(const kiln_model *model, const char *name, size_t *method) {
  return guard(
      [&] { *nonNull(method, "method") = artifactOf(model).findMethod(nonNull(name, "name")); });
}

kiln_status kiln_model_describe(const kiln_model *model, const char **json) {
  return guard([&] {
    std::lock_guard lock(nonNull(model, "model")->descriptionMutex);
    if (model->description.empty())
      model->description = describe(artifactOf(model), /*method=*/0);
    *nonNull(json, "json") = model->description.c_str();
  });
}

kiln_status kiln_context_create(const kiln_model *model, int32_t threads, kiln_context **context) {
  return guard([&] {
    nonNull(context, "context");
    *context = new kiln_context{Context(nonNull(model, "model")->model, threads), {}};
  });
}

void kiln_context_free(kiln_context *context) { delete context; }

kiln_status kiln_run(kiln_context *context, size_t method, const kiln_tensor *inputs,
                     size_t input_count, const kiln_tensor **outputs) {
  return guard([&] {
    nonNull(context, "context");
    nonNull(outputs, "outputs");
    *outputs = context->context.run(method, arrayOf(inputs, input_count, "inputs")).data();
  });
}

void kiln_context_cancel(kiln_context *context) {
  if (context)
    context->context.watch().cancel();
}

kiln_status kiln_context_set_timeout(kiln_context *context, double seconds) {
  return guard([&] { nonNull(context, "context")->context.watch().setTimeout(seconds); });
}

void kiln_context_set_memory_limit(kiln_context *context, size_t bytes) {
  if (context)
    context->context.setMemoryLimit(bytes);
}

void kiln_context_trim(kiln_context *context) {
  if (context)
    context->context.trim();
}

void kiln_context_reset_state(kiln_context *context) {
  if (context)
    context->context.resetState();
}

void kiln_context_seed(kiln_context *context, uint64_t seed) {
  if (context)
    context->context.seed(seed);
}

void kiln_context_set_output_allocator(kiln_context *context, kiln_output_allocator allocator,
                                       void *user) {
  if (context)
    context->context.setOutputAllocator(allocator, user);
}

void kiln_context_set_profiling(kiln_context *context, bool enabled) {
  if (context)
    context->context.setProfiling(enabled);
}

const kiln_site_info *kiln_context_site(kiln_context *context, size_t index) {
  if (!context || index >= context->context.profile().size())
    return nullptr;
  const kiln::manifest::SiteT &site = *context->context.manifest().sites[index];
  const SiteProfile &profile = context->context.profile()[index];
  context->site = {.kernel = site.kernel.c_str(),
                   .module_path = site.module_.c_str(),
                   .flops = site.flops,
                   .bytes = site.bytes,
                   .launches = profile.launches,
                   .nanoseconds = profile.nanoseconds};
  return &context->site;
}
