// A libcuda.so.1 that passes each call to the simulator's driver, and prints it.
//
//   STAND_IN_KERNELS     a cuda-sim artifact, whose kernels run in place of a cubin's or PTX's
//   STAND_IN_CAPABILITY  such as 75
//   STAND_IN_FAIL        "N RESULT": the Nth call gives RESULT

#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Cuda/Driver.h"
#include "lib/Runtime/Simulator/SimulatedDriver.h"

#include <elf.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace kiln::runtime;
using namespace kiln::runtime::cuda;

namespace {

Result loadModule(Handle *module, const void *image) {
  const auto *text = static_cast<const char *>(image);
  bool isElf = std::strncmp(text, ELFMAG, SELFMAG) == 0;
  if (isElf ? static_cast<const Elf64_Ehdr *>(image)->e_machine != EM_CUDA
            : !std::strstr(text, ".target sm_"))
    return kInvalidImage;
  std::printf("loads %s\n", isElf ? "a cubin" : "PTX");
  Artifact simulated = Artifact::load(std::getenv("STAND_IN_KERNELS"), 1);
  return Driver::simulated().cuModuleLoadData.attempt(module,
                                                      simulated.manifest->gpu->binary.data());
}

Result getAttribute(int *value, int attribute, int device) {
  Result result = Driver::simulated().cuDeviceGetAttribute.attempt(value, attribute, device);
  if (const char *text = std::getenv("STAND_IN_CAPABILITY"))
    *value = attribute == kCapabilityMajor ? std::atoi(text) / 10 : std::atoi(text) % 10;
  return result;
}

void *implementationOf(std::string_view symbol) {
  return symbol == "cuModuleLoadData"       ? reinterpret_cast<void *>(loadModule)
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

/// A capture that fails has still ended.
void dropCapture(Handle stream, Handle *graph) {
  Driver::simulated().cuStreamEndCapture(stream, graph);
  Driver::simulated().cuGraphDestroy(std::exchange(*graph, nullptr));
}

template <const char *symbol, typename... Parameters>
Result intercept(Parameters... arguments) {
  std::printf("%s\n", symbol);
  if (Result planned = plannedFailure()) {
    if constexpr (std::string_view(symbol) == "cuStreamEndCapture")
      dropCapture(arguments...);
    return planned;
  }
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
