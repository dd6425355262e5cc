// Just enough of the zip format to say what an archive holds and whether it is intact. LibTorch's
// reader skips the checksums, and refuses the archives that need explaining.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <vector>

namespace kiln {

struct ZipEntry {
  llvm::StringRef name;
  /// As stored, so perhaps compressed.
  llvm::StringRef data;
  uint64_t size;
  uint32_t checksum;
  bool deflated;
};

/// The entries point into `archive`.
llvm::Expected<std::vector<ZipEntry>> readZipDirectory(llvm::StringRef archive);

bool isIntact(const ZipEntry &entry);

/// Up to `limit` bytes from the start of the entry.
std::string readStart(const ZipEntry &entry, size_t limit);

} // namespace kiln
