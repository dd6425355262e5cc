// Loads generated code.
#pragma once

#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Base/Bytes.h"

#include <string>

namespace kiln::runtime {

/// An ELF shared object, loaded from memory.
class SharedObject {
public:
  explicit SharedObject(Bytes image);
  SharedObject(const SharedObject &) = delete;
  ~SharedObject();

  abi::Entry entry(const std::string &symbol) const;
  /// Null if the code has none.
  abi::Alarm *alarm() const;

private:
  void *handle;
};

} // namespace kiln::runtime
