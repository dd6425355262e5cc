// Checks that a manifest agrees with itself.
#pragma once

#include "lib/Runtime/Manifest_generated.h"

namespace kiln::runtime {

/// Throws unless every type, shape, name and index is sound. Blobs are not looked at.
void validateManifest(const manifest::ManifestT &manifest);

} // namespace kiln::runtime
