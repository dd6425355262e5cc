// Bytes that someone else owns.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace kiln::runtime {

using Bytes = std::span<const std::byte>;

inline Bytes asBytes(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view asText(Bytes bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

} // namespace kiln::runtime
