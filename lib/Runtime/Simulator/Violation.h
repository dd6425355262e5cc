#pragma once

#include "lib/Runtime/Base/Error.h"

namespace kiln::simulator {

/// Reports that a kernel has broken one of the hardware's rules.
template <typename... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void violation(Parts... parts) {
  throw runtime::Error(runtime::Cause::RunFailed, parts...);
}

} // namespace kiln::simulator
