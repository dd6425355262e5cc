// Loads generated code.
#pragma once

#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Base/Descriptor.h"

#include <string>

namespace kiln::runtime {

/// An ELF shared object, loaded from memory.
class SharedObject {
public:
  explicit SharedObject(Bytes image);
  SharedObject(const SharedObject &) = delete;
  ~SharedObject();

  abi::Entry entry(const std::string &symbol) const;

private:
  /// Stays open so that debuggers and profilers can read the symbols.
  Descriptor file;
  void *handle;
};

} // namespace kiln::runtime
