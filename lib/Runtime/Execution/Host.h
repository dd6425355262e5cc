// Whether this machine can run an artifact's code.
#pragma once

#include "lib/Runtime/Manifest_generated.h"

#include <optional>
#include <string_view>

namespace kiln::runtime {

/// Whether the CPU has a feature, by its LLVM name, and the system has turned it on. Nothing for a
/// feature that this runtime cannot check.
std::optional<bool> hostHasFeature(std::string_view name);

/// Throws unless the manifest's `prepare_code` can run here.
void requireArchitecture(const manifest::ManifestT &manifest);

/// Whether the manifest's `code` can run here.
bool canRunCode(const manifest::ManifestT &manifest);

/// The one of the manifest's `variants` that this machine uses. Null where it uses `code`.
const manifest::VariantT *chooseVariant(const manifest::ManifestT &manifest);

/// Throws unless that can run here.
void requireTarget(const manifest::ManifestT &manifest);

} // namespace kiln::runtime
