// A libcuda.so.1 that passes each call to the simulator's driver, and prints it.
//
//   STAND_IN_KERNELS     a cuda-sim artifact, whose kernels run in place of a cubin's or PTX's
//   STAND_IN_CAPABILITY  such as 75
//   STAND_IN_VERSION     of CUDA, such as 12010
//   STAND_IN_NEEDS       the least version that loads the cubin or the PTX
//   STAND_IN_FAIL        "N RESULT": the Nth call gives RESULT

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Cuda/Driver.h"
#include "lib/Runtime/Simulator/SimulatedDriver.h"

#include <elf.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace kiln::runtime;
using namespace kiln::runtime::cuda;

namespace {

int setting(const char *name, int otherwise) {
  const char *text = std::getenv(name);
  return text ? std::atoi(text) : otherwise;
}

Result getVersion(int *version) {
  Result result = Driver::simulated().cuDriverGetVersion.attempt(version);
  *version = setting("STAND_IN_VERSION", *version);
  return result;
}

Result loadModule(Handle *module, const void *image) {
  const auto *text = static_cast<const char *>(image);
  bool isElf = std::strncmp(text, ELFMAG, SELFMAG) == 0;
  if (isElf ? static_cast<const Elf64_Ehdr *>(image)->e_machine != EM_CUDA
            : !std::strstr(text, ".target sm_"))
    return kInvalidImage;
  if (setting("STAND_IN_VERSION", INT_MAX) < setting("STAND_IN_NEEDS", 0))
    return isElf ? kInvalidImage : kUnsupportedPtxVersion;
  std::printf("loads %s\n", isElf ? "a cubin" : "PTX");
  Artifact simulated = Artifact::load(std::getenv("STAND_IN_KERNELS"), 1);
  return Driver::simulated().cuModuleLoadData.attempt(module,
                                                      simulated.manifest->gpu->binary.data());
}

Result loadModuleWithLog(Handle *module, const void *image, unsigned count, int *options,
                         void **values) {
  auto option = [&](int name) {
    return values[std::find(options, options + count, name) - options];
  };
  Result result = loadModule(module, image);
  if (result == kUnsupportedPtxVersion)
    std::snprintf(static_cast<char *>(option(kJitErrorLog)),
                  reinterpret_cast<size_t>(option(kJitErrorLogBytes)), "Unsupported .version");
  return result;
}

Result getAttribute(int *value, int attribute, int device) {
  Result result = Driver::simulated().cuDeviceGetAttribute.attempt(value, attribute, device);
  if (const char *text = std::getenv("STAND_IN_CAPABILITY"))
    *value = attribute == kCapabilityMajor ? std::atoi(text) / 10 : std::atoi(text) % 10;
  return result;
}

void *implementationOf(std::string_view symbol) {
  return symbol == "cuModuleLoadData"       ? reinterpret_cast<void *>(loadModule)
         : symbol == "cuModuleLoadDataEx"   ? reinterpret_cast<void *>(loadModuleWithLog)
         : symbol == "cuDriverGetVersion"   ? reinterpret_cast<void *>(getVersion)
         : symbol == "cuDeviceGetAttribute" ? reinterpret_cast<void *>(getAttribute)
                                            : kiln_simulator_find(symbol.data());
}

Result plannedFailure() {
  static int calls = 0;
  const char *plan = std::getenv("STAND_IN_FAIL");
  int call = 0, result = kSuccess;
  return plan && std::sscanf(plan, "%d %d", &call, &result) == 2 && call == ++calls ? result
                                                                                    : kSuccess;
}

template <const char *symbol, typename... Parameters>
Result intercept(Parameters... arguments) {
  std::printf("%s\n", symbol);
  if (Result planned = plannedFailure())
    return planned;
  Result result =
      reinterpret_cast<Result (*)(Parameters...)>(implementationOf(symbol))(arguments...);
  if (const char *reason; result != kSuccess) {
    Driver::simulated().cuGetErrorString(result, &reason);
    std::printf("refused: %s\n", reason);
  }
  return result;
}

} // namespace

#define EXPORT(name, suffix, ...)                                                                  \
  static constexpr char name##Symbol[] = #name #suffix;                                            \
  extern "C" auto name##Resolver() -> Result (*)(__VA_ARGS__) { return intercept<name##Symbol>; }  \
  extern "C" [[gnu::ifunc(#name "Resolver")]] Result name##suffix(__VA_ARGS__);
KILN_CUDA_FUNCTIONS(EXPORT)
