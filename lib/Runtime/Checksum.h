// XXH3 hashes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace kiln::runtime {

/// XXH3-64: detects damage.
uint64_t checksum(std::span<const std::byte> bytes);

/// XXH3-128: wide enough to stand for the bytes themselves.
using Fingerprint = std::pair<uint64_t, uint64_t>;
Fingerprint fingerprint(std::span<const std::byte> bytes);

} // namespace kiln::runtime
