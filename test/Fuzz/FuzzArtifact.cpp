// Reads and describes an artifact. Its code is never loaded.
#include "lib/Runtime/Artifact/ArtifactFormat.h"
#include "lib/Runtime/Artifact/Describe.h"
#include "lib/Runtime/Base/Error.h"
#include "test/Fuzz/MemoryFile.h"

#include <cstring>

using namespace kiln::runtime;

/// Otherwise nearly every input would stop at a checksum.
static void mendChecksums(std::span<std::byte> file) {
  ArtifactHeader header;
  if (file.size() < sizeof header)
    return;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.manifestOffset <= file.size()) {
    header.manifestSize = file.size() - header.manifestOffset;
    header.manifestChecksum = checksum(file.subspan(header.manifestOffset));
  }
  header.headerChecksum = header.computeChecksum();
  std::memcpy(file.data(), &header, sizeof header);
}

extern "C" int LLVMFuzzerTestOneInput(const std::byte *data, size_t size) {
  std::vector<std::byte> file(data, data + size);
  mendChecksums(file);
  try {
    Artifact artifact = Artifact::load(MemoryFile(file).path(), /*threads=*/1);
    describe(artifact.withoutWeights(), /*method=*/0);
  } catch (const Error &) {
    return 0;
  }
  return 0;
}
