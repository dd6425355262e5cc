#pragma once

#include "lib/Compiler/Samples.h"

namespace kiln {

/// A call of each method. Its inputs are those of the file at `path` if that has them all, and else
/// made up. Failures are thrown.
std::vector<Sample> callsToTime(const manifest::ManifestT &manifest, const std::string &path);

} // namespace kiln
