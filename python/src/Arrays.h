// Passes tensors between Python and the C API, through DLPack and without copies.
#pragma once

#include "kiln/runtime.h"

#include <cstdlib>
#include <memory>
#include <nanobind/ndarray.h>
#include <stdexcept>

namespace kiln::python {

/// Becomes `kiln.Error`.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Becomes `kiln.Timeout`.
struct Timeout : Error {
  using Error::Error;
};

using Array = nanobind::ndarray<nanobind::ro, nanobind::c_contig>;

bool isOnGpu(const Array &array);

/// Valid for as long as `array` is.
kiln_tensor toTensor(const Array &array);

struct FreeMemory {
  void operator()(void *data) const { std::free(data); }
};
using Buffer = std::unique_ptr<void, FreeMemory>;

/// Null if there is not enough memory.
Buffer allocateBuffer(size_t bytes);

/// A torch tensor or a NumPy array that owns `data`.
nanobind::object toPython(const kiln_tensor &tensor, Buffer data, bool torch);

} // namespace kiln::python
