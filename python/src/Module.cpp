// kiln._runtime: the C API, with the GIL released around everything that takes time.
#include "lib/Runtime/Base/RandomKeys.h"
#include "lib/Runtime/CApi.h"
#include "lib/Runtime/Execution/ExternalKernels.h"
#include "lib/Runtime/Execution/Housekeeper.h"
#include "lib/Runtime/Weights/Names.h"
#include "python/src/Arrays.h"

#include <algorithm>
#include <cstring>
#include <malloc.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>
#include <unistd.h>

namespace nb = nanobind;

namespace kiln::python {
namespace {

/// An interpreter that is shutting down ends a daemon thread by unwinding it, which is fatal to
/// frames that hold Python objects. The thread sleeps instead, as it does from Python 3.14 on.
void takeGil(PyThreadState *state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true)
      pause();
  }
}

/// `call` runs without the GIL, and must not throw.
template <typename Call>
void withoutGil(Call call) {
  PyThreadState *state = PyEval_SaveThread();
  call();
  takeGil(state);
}

template <typename Call>
void checked(Call call) {
  kiln_status status;
  withoutGil([&] { status = call(); });
  // A signal's handler has raised it.
  if (PyErr_Occurred())
    throw nb::python_error();
  if (status == KILN_TIMED_OUT)
    throw Timeout(kiln_last_error());
  if (status != KILN_OK)
    throw Error(kiln_last_error());
}

/// The one thread on which Python handles signals.
unsigned long mainThread;

void findMainThread() {
  nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  mainThread = nb::cast<unsigned long>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { mainThread = PyThread_get_thread_ident(); });
}

/// Whether one has raised an exception, as that of Ctrl-C does.
bool runSignalHandlers() {
  nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

void trim() {
  withoutGil([] {
    runtime::housekeeper::trim();
    // The outputs that Python has dropped.
    malloc_trim(0);
  });
}

const char *cString(const char *text, size_t size) {
  if (std::strlen(text) != size)
    throw Error("a path or a name contains a null character");
  return text;
}

std::vector<kiln_tensor> toTensors(const std::vector<Array> &arrays) {
  std::vector<kiln_tensor> tensors;
  for (const Array &array : arrays)
    tensors.push_back(toTensor(array));
  return tensors;
}

std::vector<kiln_tensor> toHostTensors(const std::vector<Array> &arrays) {
  if (std::ranges::any_of(arrays, isOnGpu))
    throw Error("an array is not in the host's memory");
  return toTensors(arrays);
}

std::vector<std::string> toPaths(const std::vector<nb::bytes> &encoded) {
  std::vector<std::string> paths;
  for (const nb::bytes &path : encoded)
    paths.emplace_back(cString(path.c_str(), path.size()));
  return paths;
}

/// Gives the kernel's status, or nothing if none of the libraries has it.
std::optional<int32_t> callKernel(const std::vector<nb::bytes> &libraries,
                                  const std::string &symbol, const std::vector<Array> &inputs,
                                  const std::vector<Array> &outputs) {
  runtime::KernelSource source;
  try {
    source = runtime::openKernelLibraries(toPaths(libraries));
  } catch (const std::runtime_error &error) {
    throw Error(error.what());
  }
  kiln_kernel kernel = source ? source(symbol) : nullptr;
  if (!kernel)
    return std::nullopt;
  return kernel(toHostTensors(inputs).data(), inputs.size(), toHostTensors(outputs).data(),
                outputs.size());
}

/// Has Python make the outputs of a call, which meanwhile runs without the GIL.
struct OutputMaker {
  static void *allocate(void *user, size_t index, size_t) {
    auto &self = *static_cast<OutputMaker *>(user);
    void *data = nullptr;
    takeGil(self.thread);
    try {
      data = self.makeOutput(index);
    } catch (const std::exception &) {
      self.failure = std::current_exception();
    }
    PyEval_SaveThread();
    return data;
  }

  void *makeOutput(size_t index) {
    const kiln_tensor &output = runtime::outputOf(context, index);
    tensors[index] = make(std::vector(output.shape, output.shape + output.rank), output.dtype);
    auto address = nb::cast<uintptr_t>(tensors[index].attr("data_ptr")());
    // An empty tensor has no memory, and null would fail the call.
    static std::max_align_t nothing;
    bool isEmpty = std::count(output.shape, output.shape + output.rank, 0) > 0;
    return isEmpty ? &nothing : reinterpret_cast<void *>(address);
  }

  const kiln_context &context;
  nb::handle make;
  std::vector<nb::object> tensors;
  PyThreadState *thread = PyThreadState_Get();
  std::exception_ptr failure = nullptr;
};

struct Model {
  /// Here and for a context, freeing may wait for a call that wants the GIL for a signal.
  explicit Model(kiln_model *model)
      : handle(model, [](kiln_model *freed) { withoutGil([&] { kiln_model_free(freed); }); }) {}

  static Model load(const nb::bytes &path, int threads, std::optional<int> device,
                    const std::vector<nb::bytes> &kernels) {
    const char *text = cString(path.c_str(), path.size());
    std::vector<std::string> libraries = toPaths(kernels);
    kiln_model *model;
    checked([&] { return runtime::loadModel(text, device, libraries, threads, &model); });
    return Model(model);
  }

  /// The package keeps `contents` alive.
  static Model borrow(const Array &contents, int threads, std::optional<int> device,
                      const std::vector<nb::bytes> &kernels) {
    std::span bytes(static_cast<const std::byte *>(contents.data()), contents.nbytes());
    std::vector<std::string> libraries = toPaths(kernels);
    kiln_model *model;
    checked([&] { return runtime::borrowModel(bytes, device, libraries, threads, &model); });
    return Model(model);
  }

  runtime::NameCheck checkNames(std::vector<std::string> names, std::string stripPrefix,
                                std::string prefix) const {
    return {runtime::manifestOf(*handle),
            std::move(names),
            {std::move(stripPrefix), std::move(prefix)}};
  }

  Model bind(const std::vector<std::string> &names, const std::vector<Array> &arrays,
             const std::string &prefix, int threads) const {
    if (names.size() != arrays.size())
      throw Error("each tensor needs one name");
    std::vector<const char *> keys;
    for (const std::string &name : names)
      keys.push_back(cString(name.c_str(), name.size()));
    std::vector<kiln_tensor> tensors = toHostTensors(arrays);
    const char *start = cString(prefix.c_str(), prefix.size());
    kiln_model *bound;
    checked([&] {
      return kiln_model_bind_checked(handle.get(), keys.data(), tensors.data(), keys.size(), start,
                                     KILN_BIND_ALLOW_MISSING, threads, &bound);
    });
    return Model(bound);
  }

  void save(const nb::bytes &path, bool weights) const {
    const char *text = cString(path.c_str(), path.size());
    uint32_t flags = weights ? 0 : KILN_SAVE_WITHOUT_WEIGHTS;
    checked([&] { return kiln_model_save(handle.get(), text, flags); });
  }

  const char *describe() const {
    const char *json;
    checked([&] { return kiln_model_describe(handle.get(), &json); });
    return json;
  }

  std::shared_ptr<kiln_model> handle;
};

/// The package lends each context to one call at a time.
class Context {
public:
  /// `timeout` must be valid.
  Context(const Model &model, int threads, double timeout, size_t memoryLimit) : model(model) {
    checked([&] { return kiln_context_create(model.handle.get(), threads, &handle); });
    kiln_context_set_timeout(handle, timeout);
    kiln_context_set_memory_limit(handle, memoryLimit);
  }
  Context(const Context &) = delete;
  ~Context() {
    withoutGil([&] { kiln_context_free(handle); });
  }

  nb::list run(size_t method, const std::vector<Array> &arrays, bool torch) {
    std::vector<Buffer> buffers(countOutputs(method));
    runtime::setStream(*handle, nullptr);
    kiln_context_set_output_allocator(handle, allocateOutput, buffers.data());
    const kiln_tensor *outputs = call(method, toHostTensors(arrays));

    nb::list results;
    for (size_t i = 0; i < buffers.size(); ++i)
      results.append(toPython(outputs[i], std::move(buffers[i]), torch));
    return results;
  }

  /// `make` takes a shape and a `kiln_dtype`, and returns a dense torch tensor.
  std::vector<nb::object> runOnStream(size_t method, const std::vector<Array> &arrays,
                                      uintptr_t stream, nb::handle make) {
    OutputMaker maker{*handle, make, std::vector<nb::object>(countOutputs(method))};
    runtime::setStream(*handle, reinterpret_cast<void *>(stream));
    kiln_context_set_output_allocator(handle, OutputMaker::allocate, &maker);
    try {
      call(method, toTensors(arrays));
    } catch (const Error &) {
      if (maker.failure)
        std::rethrow_exception(maker.failure);
      throw;
    }
    return std::move(maker.tensors);
  }

  void resetState() { kiln_context_reset_state(handle); }
  void trim() {
    withoutGil([&] { kiln_context_trim(handle); });
  }
  /// As if `calls` had been made since.
  void seed(uint64_t seed, uint64_t calls) {
    kiln_context_seed(handle, runtime::RandomKeys::seedAfter(seed, calls));
  }

private:
  const kiln_tensor *call(size_t method, const std::vector<kiln_tensor> &inputs) {
    bool getsSignals = PyThread_get_thread_ident() == mainThread;
    runtime::setInterruption(*handle, getsSignals ? runSignalHandlers : nullptr);
    const kiln_tensor *outputs;
    checked([&] { return kiln_run(handle, method, inputs.data(), inputs.size(), &outputs); });
    return outputs;
  }

  size_t countOutputs(size_t method) const {
    const kiln_method_info *info = kiln_model_method(model.handle.get(), method);
    return info ? info->output_count : 0;
  }

  static void *allocateOutput(void *buffers, size_t output, size_t bytes) {
    return (static_cast<Buffer *>(buffers)[output] = allocateBuffer(bytes)).get();
  }

  Model model;
  kiln_context *handle = nullptr;
};

void defineNameCheck(nb::module_ &module) {
  using runtime::NameCheck;
  nb::class_<NameCheck>(module, "NameCheck")
      .def_ro("unknown", &NameCheck::unknown)
      .def_rw("missing", &NameCheck::missing)
      .def_ro("absent_buffers", &NameCheck::absentBuffers)
      .def("stripped", &NameCheck::stripped)
      .def("describe_missing", &NameCheck::describeMissing)
      .def("describe_unknown", [](const NameCheck &check) {
        return check.describeUnknown(
            {.strip = "strip_prefix=", .add = "prefix=", .ignoreUnknown = "strict=False"});
      });
}

/// One that is defined later is tried first.
template <typename Thrown>
nb::handle defineError(const char *name, const char *meaning, nb::handle bases) {
  // Never released: a translator may run until the interpreter ends.
  PyObject *type = PyErr_NewExceptionWithDoc(name, meaning, bases.ptr(), nullptr);
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Thrown &error) {
          // %s copes with a path that is not UTF-8.
          PyErr_Format(static_cast<PyObject *>(type), "%s", error.what());
        }
      },
      type);
  return type;
}

} // namespace
} // namespace kiln::python

NB_MODULE(_runtime, module) {
  using namespace kiln::python;
  using nb::arg;
  nb::set_leak_warnings(false);
  module.attr("Error") = defineError<Error>(
      "kiln.Error", "Kiln refused a model, a file or an argument.", PyExc_RuntimeError);
  module.attr("Timeout") =
      defineError<Timeout>("kiln.Timeout", "A call took longer than the model's timeout.",
                           nb::make_tuple(module.attr("Error"), nb::handle(PyExc_TimeoutError)));
  findMainThread();
  module.def("trim", trim);
  module.attr("version") = kiln_version();
  defineNameCheck(module);
  module.def("call_kernel", &callKernel, arg("libraries"), arg("symbol"), arg("inputs").noconvert(),
             arg("outputs").noconvert());
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, arg("path"), arg("threads"), arg("device").none(),
                  arg("kernels"))
      .def_static("borrow", &Model::borrow, arg("contents").noconvert(), arg("threads"),
                  arg("device").none(), arg("kernels"))
      .def("check_names", &Model::checkNames, nb::keep_alive<0, 1>())
      .def("bind", &Model::bind, arg("names"), arg("arrays").noconvert(), arg("prefix"),
           arg("threads"))
      .def("save", &Model::save)
      .def("describe", &Model::describe);
  nb::class_<Context>(module, "Context")
      .def(nb::init<const Model &, int, double, size_t>())
      .def("trim", &Context::trim)
      .def("reset_state", &Context::resetState)
      .def("seed", &Context::seed)
      .def("run", &Context::run, arg("method"), arg("arrays").noconvert(), arg("torch"))
      .def("run_on_stream", &Context::runOnStream, arg("method"), arg("arrays").noconvert(),
           arg("stream"), arg("make"));
}
