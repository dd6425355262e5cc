// Does what kiln-run's options ask.
#pragma once

#include "tools/kiln-run/Options.h"

namespace kiln::run {

/// Throws on bad input.
void execute(const Options &options);

} // namespace kiln::run
