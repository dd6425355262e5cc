// An artifact's description, as JSON.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"

namespace kiln::runtime {

/// The inputs and outputs at the top level are those of `method`.
std::string describe(const Artifact &artifact, size_t method);

} // namespace kiln::runtime
