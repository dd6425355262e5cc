// Holds Kiln's declarations of the CUDA driver to NVIDIA's header, where that is installed.

#include "lib/Runtime/Cuda/Driver.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <string_view>
#include <type_traits>

namespace kiln::runtime::cuda {

template <typename Ours, typename Theirs>
constexpr bool kIsSameStruct = false;
#define SAME_STRUCT(Ours, Theirs)                                                                  \
  template <>                                                                                      \
  constexpr bool kIsSameStruct<Ours, Theirs> = sizeof(Ours) == sizeof(Theirs)
SAME_STRUCT(LaunchConfig, CUlaunchConfig);
SAME_STRUCT(KernelNode, CUDA_KERNEL_NODE_PARAMS);
SAME_STRUCT(CopyNode, CUDA_MEMCPY3D);
#if CUDA_VERSION >= 13000
SAME_STRUCT(EdgeData, CUgraphEdgeData);
#endif

/// Kiln spells an enumeration as an integer, and a handle as a pointer to void.
template <typename Ours, typename Theirs>
constexpr bool isSameParameter() {
  if constexpr (std::is_same_v<Ours, Theirs>)
    return true;
  else if constexpr (std::is_same_v<Ours, Handle>)
    return std::is_pointer_v<Theirs> && std::is_class_v<std::remove_pointer_t<Theirs>>;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return isSameParameter<std::remove_cvref_t<std::remove_pointer_t<Ours>>,
                           std::remove_cvref_t<std::remove_pointer_t<Theirs>>>();
  else
    return kIsSameStruct<Ours, Theirs> || (std::is_enum_v<Theirs> && std::is_same_v<Ours, int>);
}

template <typename... Ours>
struct Parameters {
  template <typename... Theirs>
  static constexpr bool match(CUresult (*)(Theirs...)) {
    return (isSameParameter<Ours, Theirs>() && ...);
  }
};

// The header renames a function to its current version. That of cuEventElapsedTime is one that
// older drivers lack.
#define SPELL(name) std::string_view(#name)
#define CHECK(name, suffix, ...)                                                                   \
  static_assert(Parameters<__VA_ARGS__>::match(name));                                             \
  static_assert(SPELL(name) == #name #suffix || std::string_view(#name) == "cuEventElapsedTime");
KILN_CUDA_12_1_FUNCTIONS(CHECK)
#if CUDA_VERSION >= 13000
KILN_CUDA_12_3_FUNCTIONS(CHECK)
#endif

#define CHECK_VALUE(ours, theirs) static_assert(int(ours) == int(theirs))
CHECK_VALUE(kSuccess, CUDA_SUCCESS);
CHECK_VALUE(kInvalidValue, CUDA_ERROR_INVALID_VALUE);
CHECK_VALUE(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
CHECK_VALUE(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
CHECK_VALUE(kNoDevice, CUDA_ERROR_NO_DEVICE);
CHECK_VALUE(kInvalidImage, CUDA_ERROR_INVALID_IMAGE);
CHECK_VALUE(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT);
CHECK_VALUE(kInvalidHandle, CUDA_ERROR_INVALID_HANDLE);
CHECK_VALUE(kIllegalState, CUDA_ERROR_ILLEGAL_STATE);
CHECK_VALUE(kNotFound, CUDA_ERROR_NOT_FOUND);
CHECK_VALUE(kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
CHECK_VALUE(kInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
CHECK_VALUE(kUncorrectableEcc, CUDA_ERROR_ECC_UNCORRECTABLE);
CHECK_VALUE(kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
CHECK_VALUE(kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
CHECK_VALUE(kLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT);
CHECK_VALUE(kAssert, CUDA_ERROR_ASSERT);
CHECK_VALUE(kHardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR);
CHECK_VALUE(kIllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION);
CHECK_VALUE(kMisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS);
CHECK_VALUE(kInvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE);
CHECK_VALUE(kInvalidProgramCounter, CUDA_ERROR_INVALID_PC);
CHECK_VALUE(kMpsClientTerminated, CUDA_ERROR_MPS_CLIENT_TERMINATED);
CHECK_VALUE(kExternalDevice, CUDA_ERROR_EXTERNAL_DEVICE);
CHECK_VALUE(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
CHECK_VALUE(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
CHECK_VALUE(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
CHECK_VALUE(kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER);
CHECK_VALUE(kJitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
CHECK_VALUE(kPointerContext, CU_POINTER_ATTRIBUTE_CONTEXT);
CHECK_VALUE(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
CHECK_VALUE(kPointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED);
CHECK_VALUE(kPointerDevice, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
CHECK_VALUE(kHostMemory, CU_MEMORYTYPE_HOST);
CHECK_VALUE(kDeviceMemory, CU_MEMORYTYPE_DEVICE);
CHECK_VALUE(kMappedOnDevice, CU_MEMHOSTALLOC_DEVICEMAP);
CHECK_VALUE(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE);
CHECK_VALUE(kBlockingStream, CU_STREAM_DEFAULT);
CHECK_VALUE(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
CHECK_VALUE(kProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);

#define CHECK_FIELD(Ours, ours, Theirs, theirs)                                                    \
  static_assert(sizeof(Ours) == sizeof(Theirs) && offsetof(Ours, ours) == offsetof(Theirs, theirs))
CHECK_FIELD(LaunchAttribute, value, CUlaunchAttribute,
            value.programmaticStreamSerializationAllowed);
CHECK_FIELD(LaunchConfig, block, CUlaunchConfig, blockDimX);
CHECK_FIELD(LaunchConfig, sharedBytes, CUlaunchConfig, sharedMemBytes);
CHECK_FIELD(LaunchConfig, stream, CUlaunchConfig, hStream);
CHECK_FIELD(LaunchConfig, attributes, CUlaunchConfig, attrs);
CHECK_FIELD(LaunchConfig, attributeCount, CUlaunchConfig, numAttrs);
CHECK_FIELD(KernelNode, grid, CUDA_KERNEL_NODE_PARAMS, gridDimX);
CHECK_FIELD(KernelNode, block, CUDA_KERNEL_NODE_PARAMS, blockDimX);
CHECK_FIELD(KernelNode, sharedBytes, CUDA_KERNEL_NODE_PARAMS, sharedMemBytes);
CHECK_FIELD(KernelNode, parameters, CUDA_KERNEL_NODE_PARAMS, kernelParams);
CHECK_FIELD(KernelNode, extra, CUDA_KERNEL_NODE_PARAMS, extra);
CHECK_FIELD(CopyNode, from.memoryType, CUDA_MEMCPY3D, srcMemoryType);
CHECK_FIELD(CopyNode, from.device, CUDA_MEMCPY3D, srcDevice);
CHECK_FIELD(CopyNode, to.memoryType, CUDA_MEMCPY3D, dstMemoryType);
CHECK_FIELD(CopyNode, to.device, CUDA_MEMCPY3D, dstDevice);
CHECK_FIELD(CopyNode, bytes, CUDA_MEMCPY3D, WidthInBytes);
CHECK_FIELD(CopyNode, height, CUDA_MEMCPY3D, Height);
CHECK_FIELD(CopyNode, depth, CUDA_MEMCPY3D, Depth);

#if CUDA_VERSION >= 13000
CHECK_VALUE(kContained, CUDA_ERROR_CONTAINED);
CHECK_VALUE(kTensorMemoryLeak, CUDA_ERROR_TENSOR_MEMORY_LEAK);
CHECK_VALUE(kProgrammaticPort, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
CHECK_VALUE(kProgrammaticEdge, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
CHECK_FIELD(EdgeData, fromPort, CUgraphEdgeData, from_port);
CHECK_FIELD(EdgeData, type, CUgraphEdgeData, type);
#endif

} // namespace kiln::runtime::cuda
#endif
