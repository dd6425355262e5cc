// Just enough of the zip format for NumPy's archives, and to check PyTorch's. LibTorch's own reader
// skips the checksums, and refuses the archives that need explaining.
#pragma once

#include "lib/Runtime/Base/AtomicFile.h"
#include "lib/Runtime/Base/Mapping.h"

namespace kiln::runtime {

struct ZipEntry {
  std::string_view name;
  /// As stored, so perhaps compressed.
  Bytes data;
  uint64_t size;
  uint32_t checksum;
  bool isDeflated;
};

/// The entries point into `archive`. The message of an error completes "it is ...".
std::vector<ZipEntry> readZipDirectory(Bytes archive);

/// Needs no directory, and so works on a truncated archive. Empty where there is no entry.
std::string_view firstZipName(Bytes archive);

/// Whether the contents have the size and checksum that the entry states.
bool isIntact(const ZipEntry &entry);

/// Up to `limit` bytes from the start of the contents.
std::string readStart(const ZipEntry &entry, size_t limit);

/// The contents, unless they are damaged. Those that had to be inflated are added to `copies`.
std::optional<Bytes> readWhole(const ZipEntry &entry, std::vector<Mapping> &copies);

/// Writes entries uncompressed, and always with 64-bit sizes.
class ZipWriter {
public:
  explicit ZipWriter(AtomicFile &file) : file(file) {}

  /// The contents are `parts`, one after another.
  void add(std::string_view name, std::initializer_list<Bytes> parts);
  /// Writes the directory.
  void finish();

private:
  AtomicFile &file;
  std::string directory;
  uint64_t count = 0;
};

} // namespace kiln::runtime
