#include "lib/Import/LibTorch.h"

#include "lib/Import/Error.h"

#include <dlfcn.h>

namespace kiln {

const LibTorch &LibTorch::load(llvm::StringRef job) {
  void *library = dlopen(KILN_LIBTORCH_USER, RTLD_LAZY | RTLD_GLOBAL);
  void *entry = library ? dlsym(library, "kilnLibTorch") : nullptr;
  // LibTorch's C++ interface changes with each release, so only one will do.
  if (!entry)
    throw ImportError(job +
                      " needs torch " KILN_TORCH_VERSION
                      ", which this Kiln was built for: pip install torch==" KILN_TORCH_VERSION
                      "\nnote: " +
                      dlerror());
  return *reinterpret_cast<decltype(&kilnLibTorch)>(entry)();
}

} // namespace kiln
