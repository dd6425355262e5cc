#pragma once

#include <string_view>

namespace kiln::runtime {

/// The address of a function of the C library that generated code may call, or null.
const void *findImport(std::string_view name);

} // namespace kiln::runtime
