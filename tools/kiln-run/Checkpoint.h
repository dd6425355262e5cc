// Binds the files that --weights names.
#pragma once

#include "lib/Runtime/Artifact/Artifact.h"
#include "tools/kiln-run/Options.h"

namespace kiln::run {

runtime::Artifact bindCheckpoint(const runtime::Artifact &artifact, const Options &options);

} // namespace kiln::run
