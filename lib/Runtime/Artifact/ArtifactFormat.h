// An artifact is a header, blobs with zeros between them, and a manifest that ends the file.
#pragma once

#include "lib/Runtime/Base/Checksum.h"
#include "lib/Runtime/Base/FileKind.h"

#include <array>
#include <bit>

namespace kiln::runtime {

static_assert(std::endian::native == std::endian::little, "Kiln's files are little-endian");

/// Rises whenever an older runtime could not run the file: a new kind of blob, a manifest field
/// that must not be ignored, a new entry in the host table. A file has the lowest version that
/// it needs. Version 2 lets an input's size be a sum or a product, 3 lets code edit in place
/// and a GPU's kernels count, and 4 has a random key among its states or a padded list as a result.
/// Version 5 calls external kernels, or has code for several CPUs.
inline constexpr uint64_t kFormatVersion = 5;

/// The same in every version, so that any runtime can tell a newer file from a damaged one.
struct ArtifactHeader {
  std::array<char, 8> magic = kArtifactMagic;
  uint64_t version = kFormatVersion;
  uint64_t manifestOffset = 0;
  uint64_t manifestSize = 0;
  uint64_t manifestChecksum = 0;
  uint64_t reserved[2] = {};
  uint64_t headerChecksum = 0;

  Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }
  uint64_t computeChecksum() const {
    return checksum(bytes().first(offsetof(ArtifactHeader, headerChecksum)));
  }
};
static_assert(sizeof(ArtifactHeader) == 64);

} // namespace kiln::runtime
