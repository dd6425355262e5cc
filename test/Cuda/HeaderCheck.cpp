// Holds Kiln's declarations of the CUDA driver to NVIDIA's header, where that is installed.

#include "lib/Runtime/Cuda/Driver.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <string_view>
#include <type_traits>

namespace kiln::runtime::cuda {

/// Kiln spells an enumeration as an integer, and a handle as a pointer to void.
template <typename Ours, typename Theirs>
constexpr bool isSameParameter() {
  if constexpr (std::is_same_v<Ours, Handle>)
    return std::is_pointer_v<Theirs> && std::is_class_v<std::remove_pointer_t<Theirs>>;
  else if constexpr (std::is_same_v<Ours, Handle *> && !std::is_same_v<Ours, Theirs>)
    return isSameParameter<Handle, std::remove_pointer_t<Theirs>>();
  else if constexpr (std::is_same_v<Ours, const LaunchConfig *>)
    return std::is_same_v<Theirs, const CUlaunchConfig *>;
  else
    return std::is_same_v<Ours, Theirs> || (std::is_enum_v<Theirs> && std::is_same_v<Ours, int>);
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
KILN_CUDA_FUNCTIONS(CHECK)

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
CHECK_VALUE(kCaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
CHECK_VALUE(kCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
CHECK_VALUE(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
CHECK_VALUE(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
CHECK_VALUE(kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
CHECK_VALUE(kBlockingStream, CU_STREAM_DEFAULT);
CHECK_VALUE(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
CHECK_VALUE(kCaptureThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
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

} // namespace kiln::runtime::cuda
#endif
