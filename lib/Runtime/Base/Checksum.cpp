#include "lib/Runtime/Base/Checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln::runtime {

uint64_t checksum(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Fingerprint fingerprint(Bytes bytes) {
  XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

} // namespace kiln::runtime
