// The types and constants of the CUDA driver API that Kiln uses, laid out as NVIDIA's are.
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
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kUncorrectableEcc = 214,
  kUnsupportedPtxVersion = 222,
  kContained = 226,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kIllegalAddress = 700,
  kLaunchTimeout = 702,
  kAssert = 710,
  kHardwareStackError = 714,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kInvalidAddressSpace = 717,
  kInvalidProgramCounter = 718,
  kLaunchFailed = 719,
  kTensorMemoryLeak = 721,
  kMpsClientTerminated = 810,
  kExternalDevice = 911,
};

/// After one of these, all further work in the process fails likewise.
inline constexpr Result kPermanentErrors[] = {kUncorrectableEcc,
                                              kContained,
                                              kIllegalAddress,
                                              kLaunchTimeout,
                                              kAssert,
                                              kHardwareStackError,
                                              kIllegalInstruction,
                                              kMisalignedAddress,
                                              kInvalidAddressSpace,
                                              kInvalidProgramCounter,
                                              kLaunchFailed,
                                              kTensorMemoryLeak,
                                              kMpsClientTerminated,
                                              kExternalDevice};

/// Attributes of a device.
inline constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
/// The attribute of a function that lets it have more than `kDefaultSharedBytes`.
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr int kDefaultSharedBytes = 48 * 1024;
/// Options of the compiler of PTX.
inline constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;

/// Attributes of a pointer. The memory type is 0 for memory that the driver does not know.
inline constexpr int kPointerContext = 1, kPointerMemoryType = 2, kPointerIsManaged = 8,
                     kPointerDevice = 9;
inline constexpr int kHostMemory = 1, kDeviceMemory = 2;
/// The flag of pinned memory that gives it an address for kernels.
inline constexpr unsigned kMappedOnDevice = 2;

inline constexpr unsigned kBlockingStream = 0, kNonBlockingStream = 1;
/// The value of the handle of the default stream, for which blocking streams wait.
inline constexpr size_t kLegacyStream = 1;
inline constexpr int kNotCapturing = 0;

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

struct KernelNode {
  Handle function;
  unsigned grid[3], block[3];
  unsigned sharedBytes;
  void **parameters;
  void **extra = nullptr;
  Handle libraryKernel = nullptr, context = nullptr;
};

struct CopyNode {
  struct Side {
    size_t origin[4] = {};
    int memoryType = kDeviceMemory;
    void *host = nullptr;
    Address device = 0;
    Handle array = nullptr, reserved = nullptr;
    size_t pitch = 0, height = 0;
  } from, to;
  size_t bytes;
  size_t height = 1, depth = 1;
};

/// In a graph, these two make an edge what `kProgrammaticSerialization` is in a stream.
inline constexpr unsigned char kProgrammaticPort = 1, kProgrammaticEdge = 1;

struct EdgeData {
  unsigned char fromPort = 0, toPort = 0, type = 0;
  unsigned char reserved[5] = {};
};

} // namespace kiln::runtime::cuda
