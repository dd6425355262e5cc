#include "lib/Runtime/Cuda/Driver.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/Libraries.h"
#include "lib/Runtime/Execution/Watch.h"
#include "lib/Runtime/Simulator/SimulatedDriver.h"

#include <dlfcn.h>

#include <algorithm>

namespace kiln::runtime::cuda {

static void *openLibrary() {
  void *library = openDynamically("libcuda.so.1");
  if (!library)
    throw Error(Cause::Unsupported, "the model needs an NVIDIA GPU, but no CUDA driver is ",
                "installed (", dlerror(), ")");
  return library;
}

/// The loader looks in the run path of whichever program or library holds this code.
static auto *openSimulator() {
  void *library = openDynamically("libkiln_simulator.so");
  void *find = library ? dlsym(library, "kiln_simulator_find") : nullptr;
  if (!find)
    throw Error(Cause::Unsupported, "the model is for cuda-sim, but the GPU simulator cannot be ",
                "loaded (", dlerror(), "); Kiln installs it in lib/kiln, or put its folder on ",
                "LD_LIBRARY_PATH");
  if (void *setPoll = dlsym(library, "kiln_simulator_set_poll"))
    reinterpret_cast<decltype(&kiln_simulator_set_poll)>(setPoll)(Watch::pollCurrent);
  return reinterpret_cast<decltype(&kiln_simulator_find)>(find);
}

const Driver &Driver::installed() {
  static void *const library = openLibrary();
  static const Driver driver([](const char *symbol) { return dlsym(library, symbol); },
                             /*isSimulated=*/false);
  return driver;
}

const Driver &Driver::simulated() {
  static const Driver driver(openSimulator(), /*isSimulated=*/true);
  return driver;
}

void *Driver::find(const char *symbol) const {
  void *function = lookup(symbol);
  if (!function)
    throw Error(Cause::Unsupported, "the CUDA driver is too old: it has no ", symbol);
  return function;
}

void Driver::check(Result result, const char *function) const {
  if (result == kSuccess)
    return;
  const char *text = nullptr;
  if (cuGetErrorString.attempt(result, &text) != kSuccess)
    text = "unknown error";
  std::string detail = concat(text, " (error ", result, " from ", function, ")");
  if (result == kOutOfMemory)
    throw Error(Cause::OutOfMemory, "the GPU is out of memory: ", detail);
  if (!isSimulated && std::ranges::count(kPermanentErrors, result))
    detail += "; CUDA cannot be used again after this error, so the process must restart";
  throw Error(Cause::RunFailed, "CUDA failed: ", detail);
}

} // namespace kiln::runtime::cuda
