// Apart from the other sources of kernels, so that a program that opens none needs no loader.

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/ExternalKernels.h"
#include "lib/Runtime/Execution/Libraries.h"

#include <dlfcn.h>
#include <link.h>

namespace kiln::runtime {
namespace {

/// It is never unloaded, since it may have started threads.
void *openLibrary(const std::string &path) {
  // Without a slash, the loader would search the system's folders instead of the current one.
  std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void *library = openDynamically(file.c_str());
  if (!library)
    throw Error(Cause::Io, "cannot load the kernels ", quote(path), ": ", dlerror());
  return library;
}

/// `dlsym` also finds variables, and whatever the library's dependencies define, such as libc.
kiln_kernel ownFunction(void *library, const std::string &symbol) {
  void *address = dlsym(library, symbol.c_str());
  void *own = nullptr, *definer = nullptr, *entry = nullptr;
  Dl_info info;
  if (!address || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&own)) != 0 ||
      !dladdr1(address, &info, &definer, RTLD_DL_LINKMAP) || definer != own ||
      !dladdr1(address, &info, &entry, RTLD_DL_SYMENT))
    return nullptr;
  // A function that is picked by CPU at load time has no entry of its own.
  bool isData = entry && ELF64_ST_TYPE(static_cast<Elf64_Sym *>(entry)->st_info) == STT_OBJECT;
  return isData ? nullptr : reinterpret_cast<kiln_kernel>(address);
}

} // namespace

KernelSource openKernelLibraries(std::span<const std::string> paths) {
  std::vector<void *> libraries;
  for (const std::string &path : paths)
    libraries.push_back(openLibrary(path));
  if (libraries.empty())
    return nullptr;
  return [libraries](const std::string &symbol) -> kiln_kernel {
    for (void *library : libraries)
      if (kiln_kernel kernel = ownFunction(library, symbol))
        return kernel;
    return nullptr;
  };
}

} // namespace kiln::runtime
