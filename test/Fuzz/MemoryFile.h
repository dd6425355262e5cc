#pragma once

#include "lib/Runtime/Base/Descriptor.h"

#include <cstdlib>
#include <string>
#include <sys/mman.h>

/// Gives bytes a path.
class MemoryFile {
public:
  explicit MemoryFile(std::span<const std::byte> bytes) : file(memfd_create("fuzz", 0)) {
    if (!file || !file.write(bytes))
      std::abort();
  }

  std::string path() const { return "/proc/self/fd/" + std::to_string(file.get()); }

private:
  kiln::runtime::Descriptor file;
};
