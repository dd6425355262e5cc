// XXH3 hashes.
#pragma once

#include "lib/Runtime/Base/Bytes.h"

#include <cstdint>
#include <utility>

namespace kiln::runtime {

/// XXH3-64: detects damage.
uint64_t checksum(Bytes bytes);

/// XXH3-128: wide enough to stand for the bytes themselves.
using Fingerprint = std::pair<uint64_t, uint64_t>;
Fingerprint fingerprint(Bytes bytes);

} // namespace kiln::runtime
