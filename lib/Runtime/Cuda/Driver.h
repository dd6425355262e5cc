// The part of the CUDA driver API that Kiln calls. Nothing links against the driver, and building
// needs no CUDA header: test/Cuda/HeaderCheck.cpp checks these declarations against NVIDIA's.
#pragma once

#include <cstddef>

namespace kiln::runtime::cuda {

/// `CUresult`, `CUdeviceptr`, and any of the opaque handles.
using Result = int;
using Address = unsigned long long;
using Handle = void *;

enum : Result {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kLaunchFailed = 719,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
};

/// Attributes of a device.
inline constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
/// The attribute of a function that lets it have more than `kDefaultSharedBytes`.
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kDefaultSharedBytes = 48 * 1024;
inline constexpr unsigned kBlockingStream = 0, kNonBlockingStream = 1;
inline constexpr int kCaptureThreadLocal = 1;
/// The attribute of a launch that lets it start before the kernel in front of it has ended.
inline constexpr int kProgrammaticSerialization = 6;

struct LaunchAttribute {
  int id;
  alignas(8) int value;
  /// The value is one member of a union.
  char rest[60] = {};
};

struct LaunchConfig {
  unsigned grid[3], block[3];
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// Each function's name, the suffix of its exported symbol, and its parameters.
#define KILN_CUDA_FUNCTIONS(X)                                                                     \
  X(cuGetErrorString, , Result, const char **)                                                     \
  X(cuInit, , unsigned)                                                                            \
  X(cuDriverGetVersion, , int *)                                                                   \
  X(cuDeviceGet, , int *, int)                                                                     \
  X(cuDeviceGetName, , char *, int, int)                                                           \
  X(cuDeviceGetAttribute, , int *, int, int)                                                       \
  X(cuDevicePrimaryCtxRetain, , Handle *, int)                                                     \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                                           \
  X(cuCtxPushCurrent, _v2, Handle)                                                                 \
  X(cuCtxPopCurrent, _v2, Handle *)                                                                \
  X(cuModuleLoadData, , Handle *, const void *)                                                    \
  X(cuModuleUnload, , Handle)                                                                      \
  X(cuModuleGetFunction, , Handle *, Handle, const char *)                                         \
  X(cuFuncSetAttribute, , Handle, int, int)                                                        \
  X(cuMemAlloc, _v2, Address *, size_t)                                                            \
  X(cuMemFree, _v2, Address)                                                                       \
  X(cuMemcpyAsync, , Address, Address, size_t, Handle)                                             \
  X(cuMemsetD8Async, , Address, unsigned char, size_t, Handle)                                     \
  X(cuLaunchKernel, , Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, Handle, void **, void **)                                                            \
  X(cuLaunchKernelEx, , const LaunchConfig *, Handle, void **, void **)                            \
  X(cuStreamCreate, , Handle *, unsigned)                                                          \
  X(cuStreamDestroy, _v2, Handle)                                                                  \
  X(cuStreamSynchronize, , Handle)                                                                 \
  X(cuStreamBeginCapture, _v2, Handle, int)                                                        \
  X(cuStreamEndCapture, , Handle, Handle *)                                                        \
  X(cuGraphInstantiateWithFlags, , Handle *, Handle, unsigned long long)                           \
  X(cuGraphLaunch, , Handle, Handle)                                                               \
  X(cuGraphDestroy, , Handle)                                                                      \
  X(cuGraphExecDestroy, , Handle)                                                                  \
  X(cuEventCreate, , Handle *, unsigned)                                                           \
  X(cuEventDestroy, _v2, Handle)                                                                   \
  X(cuEventRecord, , Handle, Handle)                                                               \
  X(cuEventElapsedTime, , float *, Handle, Handle)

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

  explicit Driver(Lookup lookup) : lookup(lookup) {}
  void *find(const char *symbol) const;

  Lookup lookup;

public:
#define KILN_CUDA_MEMBER(name, suffix, ...) Function<__VA_ARGS__> name{*this, #name #suffix};
  KILN_CUDA_FUNCTIONS(KILN_CUDA_MEMBER)
#undef KILN_CUDA_MEMBER
};

} // namespace kiln::runtime::cuda
