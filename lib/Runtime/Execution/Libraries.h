#pragma once

namespace kiln::runtime {

/// Opens an installed library as `dlopen` does, which a static link must not name. Each
/// SharedObject.cpp defines it.
void *openInstalledLibrary(const char *name);

} // namespace kiln::runtime
