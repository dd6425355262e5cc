// What the Python extension needs beyond the C API, whose names are fixed for good.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/Manifest_generated.h"

namespace kiln::runtime {

const manifest::ManifestT &manifestOf(const kiln_model &model);

} // namespace kiln::runtime
