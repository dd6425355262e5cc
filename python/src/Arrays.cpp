#include "python/src/Arrays.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace kiln::python {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

static constexpr nb::dlpack::dtype dlpackType(Code code, uint8_t bits) {
  return {uint8_t(code), bits, /*lanes=*/1};
}

/// In the order of `kiln_dtype`.
static constexpr nb::dlpack::dtype kDTypes[] = {
    dlpackType(Code::Bool, 8),   dlpackType(Code::UInt, 8),    dlpackType(Code::Int, 8),
    dlpackType(Code::Int, 16),   dlpackType(Code::Int, 32),    dlpackType(Code::Int, 64),
    dlpackType(Code::Float, 16), dlpackType(Code::Bfloat, 16), dlpackType(Code::Float, 32),
    dlpackType(Code::Float, 64)};

bool isOnGpu(const Array &array) {
  return array.device_type() != nb::device::cpu::value &&
         array.device_type() != nb::device::cuda_host::value;
}

kiln_tensor toTensor(const Array &array) {
  // A dtype that is not in the table gets a number that the runtime refuses.
  kiln_dtype dtype = std::find(std::begin(kDTypes), std::end(kDTypes), array.dtype()) - kDTypes;
  return {const_cast<void *>(array.data()), array.shape_ptr(), int32_t(array.ndim()), dtype};
}

Buffer allocateBuffer(size_t bytes) {
  constexpr size_t kCacheLine = 64, kWorthHugePages = 4 << 20;
  bool large = bytes >= kWorthHugePages;
  void *data = nullptr;
  if (posix_memalign(&data, large ? sysconf(_SC_PAGESIZE) : kCacheLine, bytes) != 0)
    return nullptr;
  if (large)
    madvise(data, bytes, MADV_HUGEPAGE);
  return Buffer(data);
}

nb::object toPython(const kiln_tensor &tensor, Buffer data, bool torch) {
  if (!torch && tensor.dtype == KILN_BF16)
    throw Error("the model returns bf16, which NumPy does not have; pass it torch tensors");
  nb::capsule owner(data.get(), [](void *memory) noexcept { FreeMemory()(memory); });
  void *memory = data.release();
  std::vector<size_t> shape(tensor.shape, tensor.shape + tensor.rank);
  auto wrap = [&]<typename Framework>() -> nb::object {
    return nb::ndarray<Framework>(memory, shape.size(), shape.data(), owner, /*strides=*/nullptr,
                                  kDTypes[tensor.dtype], nb::device::cpu::value)
        .cast();
  };
  return torch ? wrap.operator()<nb::pytorch>() : wrap.operator()<nb::numpy>();
}

} // namespace kiln::python
