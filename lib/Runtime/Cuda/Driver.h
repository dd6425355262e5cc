// The part of the CUDA driver API that Kiln calls. Nothing links against the driver, and building
// needs no CUDA header: test/Cuda/HeaderCheck.cpp checks these declarations against NVIDIA's.
#pragma once

#include "lib/Runtime/Cuda/DriverTypes.h"

namespace kiln::runtime::cuda {

/// Each function's name, the suffix of its exported symbol, and its parameters.
#define KILN_CUDA_12_1_FUNCTIONS(X)                                                                \
  X(cuGetErrorString, , Result, const char **)                                                     \
  X(cuInit, , unsigned)                                                                            \
  X(cuDriverGetVersion, , int *)                                                                   \
  X(cuDeviceGetCount, , int *)                                                                     \
  X(cuDeviceGet, , int *, int)                                                                     \
  X(cuDeviceGetName, , char *, int, int)                                                           \
  X(cuDeviceGetAttribute, , int *, int, int)                                                       \
  X(cuDevicePrimaryCtxRetain, , Handle *, int)                                                     \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                                           \
  X(cuCtxPushCurrent, _v2, Handle)                                                                 \
  X(cuCtxPopCurrent, _v2, Handle *)                                                                \
  X(cuModuleLoadData, , Handle *, const void *)                                                    \
  X(cuModuleLoadDataEx, , Handle *, const void *, unsigned, int *, void **)                        \
  X(cuModuleUnload, , Handle)                                                                      \
  X(cuModuleGetFunction, , Handle *, Handle, const char *)                                         \
  X(cuFuncSetAttribute, , Handle, int, int)                                                        \
  X(cuMemAlloc, _v2, Address *, size_t)                                                            \
  X(cuMemFree, _v2, Address)                                                                       \
  X(cuMemHostAlloc, , void **, size_t, unsigned)                                                   \
  X(cuMemHostGetDevicePointer, _v2, Address *, void *, unsigned)                                   \
  X(cuMemFreeHost, , void *)                                                                       \
  X(cuPointerGetAttributes, , unsigned, int *, void **, Address)                                   \
  X(cuMemcpyAsync, , Address, Address, size_t, Handle)                                             \
  X(cuLaunchKernel, , Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, Handle, void **, void **)                                                            \
  X(cuLaunchKernelEx, , const LaunchConfig *, Handle, void **, void **)                            \
  X(cuStreamCreate, , Handle *, unsigned)                                                          \
  X(cuStreamDestroy, _v2, Handle)                                                                  \
  X(cuStreamSynchronize, , Handle)                                                                 \
  X(cuStreamIsCapturing, , Handle, int *)                                                          \
  X(cuGraphCreate, , Handle *, unsigned)                                                           \
  X(cuGraphAddKernelNode, _v2, Handle *, Handle, const Handle *, size_t, const KernelNode *)       \
  X(cuGraphAddMemcpyNode, , Handle *, Handle, const Handle *, size_t, const CopyNode *, Handle)    \
  X(cuGraphInstantiateWithFlags, , Handle *, Handle, unsigned long long)                           \
  X(cuGraphExecKernelNodeSetParams, _v2, Handle, Handle, const KernelNode *)                       \
  X(cuGraphExecMemcpyNodeSetParams, , Handle, Handle, const CopyNode *, Handle)                    \
  X(cuGraphLaunch, , Handle, Handle)                                                               \
  X(cuGraphDestroy, , Handle)                                                                      \
  X(cuGraphExecDestroy, , Handle)                                                                  \
  X(cuEventCreate, , Handle *, unsigned)                                                           \
  X(cuEventDestroy, _v2, Handle)                                                                   \
  X(cuEventRecord, , Handle, Handle)                                                               \
  X(cuEventElapsedTime, , float *, Handle, Handle)

/// Null in an older driver.
#define KILN_CUDA_12_3_FUNCTIONS(X)                                                                \
  X(cuGraphAddDependencies, _v2, Handle, const Handle *, const Handle *, const EdgeData *, size_t)

#define KILN_CUDA_FUNCTIONS(X) KILN_CUDA_12_1_FUNCTIONS(X) KILN_CUDA_12_3_FUNCTIONS(X)

class Driver {
public:
  /// NVIDIA's driver, opened when it is first asked for. Throws if there is none.
  static const Driver &installed();
  /// The driver of a GPU that is simulated on this CPU, from a library that is opened likewise.
  static const Driver &simulated();

  /// Calling one throws if it fails. `attempt` gives the result instead.
  template <typename... Parameters>
  struct Function {
    const Driver &driver;
    const char *symbol;
    Result (*attempt)(Parameters...) = reinterpret_cast<decltype(attempt)>(driver.find(symbol));

    void operator()(Parameters... arguments) const { driver.check(attempt(arguments...), symbol); }
  };

  void check(Result result, const char *function) const;

private:
  using Lookup = void *(*)(const char *symbol);

  Driver(Lookup lookup, bool isSimulated) : lookup(lookup), isSimulated(isSimulated) {}
  void *find(const char *symbol) const;

  Lookup lookup;
  bool isSimulated;

public:
#define KILN_CUDA_MEMBER(name, suffix, ...) Function<__VA_ARGS__> name{*this, #name #suffix};
  KILN_CUDA_12_1_FUNCTIONS(KILN_CUDA_MEMBER)
#undef KILN_CUDA_MEMBER
#define KILN_CUDA_MEMBER(name, suffix, ...)                                                        \
  Function<__VA_ARGS__> name{*this, #name #suffix,                                                 \
                             reinterpret_cast<Result (*)(__VA_ARGS__)>(lookup(#name #suffix))};
  KILN_CUDA_12_3_FUNCTIONS(KILN_CUDA_MEMBER)
#undef KILN_CUDA_MEMBER
};

} // namespace kiln::runtime::cuda
