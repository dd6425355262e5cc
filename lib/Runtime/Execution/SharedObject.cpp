#include "lib/Runtime/Execution/SharedObject.h"

#include "lib/Runtime/Base/Descriptor.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Libraries.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace kiln::runtime {

/// Generated code names no library, so the ones it may call must be visible to the whole process.
/// libgcc holds the conversions and wide arithmetic that a CPU lacks instructions for.
static void exposeSupportLibraries() {
  for (const char *library : {LIBM_SO, LIBGCC_S_SO})
    dlopen(library, RTLD_NOW | RTLD_GLOBAL);
}

/// dlopen takes a path that it has seen for the same object, and descriptor numbers get reused. So
/// the path spells out the file's inode, in steps that lead nowhere.
static std::string uniquePath(const Descriptor &file, ino_t inode) {
  std::string folder = "/proc/self/fd/";
  for (; inode != 0; inode /= 2)
    folder += inode % 2 ? "./" : "/";
  return concat(folder, file.get());
}

void *openDynamically(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }

SharedObject::SharedObject(Bytes image) {
  Descriptor file(memfd_create("kiln-code", MFD_CLOEXEC));
  struct stat status;
  if (!file || !file.write(image) || fstat(file.get(), &status) != 0)
    throwFileError("create", "memfd:kiln-code");
  exposeSupportLibraries();
  handle = dlopen(uniquePath(file, status.st_ino).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    throw Error(Cause::Unsupported, "cannot load the model's code: ", dlerror());
}

SharedObject::~SharedObject() { dlclose(handle); }

abi::Entry SharedObject::entry(const std::string &symbol) const {
  void *address = dlsym(handle, symbol.c_str());
  if (!address)
    throw Error(Cause::BadFile, "the model's code has no entry point ", quote(symbol));
  return reinterpret_cast<abi::Entry>(address);
}

abi::Alarm *SharedObject::alarm() const {
  return static_cast<abi::Alarm *>(dlsym(handle, abi::kAlarmSymbol));
}

} // namespace kiln::runtime
