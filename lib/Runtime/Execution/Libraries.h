#pragma once

namespace kiln::runtime {

/// Opens a library as `dlopen` does, which a static link must not name. Each
/// SharedObject.cpp defines it.
void *openDynamically(const char *name);

} // namespace kiln::runtime
