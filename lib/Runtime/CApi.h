// What the Python extension needs beyond the C API, whose names are fixed for good.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/Manifest_generated.h"

#include <span>

namespace kiln::runtime {

/// As `kiln_model_load_on_device`, with the paths of libraries of external kernels.
kiln_status loadModel(const char *path, std::optional<int> device,
                      std::span<const std::string> kernels, int32_t threads, kiln_model **model);

/// The same for an artifact's bytes, which outlast the model and all that is bound from it.
kiln_status borrowModel(std::span<const std::byte> contents, std::optional<int> device,
                        std::span<const std::string> kernels, int32_t threads, kiln_model **model);

const manifest::ManifestT &manifestOf(const kiln_model &model);

/// The `CUstream` on which a model for a GPU runs. Null stands for the context's own.
void setStream(kiln_context &context, void *stream);

/// See `Watch::setInterruption`. Null is none.
void setInterruption(kiln_context &context, bool (*isInterrupted)());

/// For an output allocator: the shape and dtype of the output that it is asked for.
const kiln_tensor &outputOf(const kiln_context &context, size_t index);

} // namespace kiln::runtime
