// The numbers in a file's headers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::runtime {

/// What follows `offset`, which may lie past the end.
inline std::string_view after(std::string_view text, uint64_t offset) {
  return text.substr(std::min<uint64_t>(offset, text.size()));
}

/// A number of `width` bytes. Those that lie past the end count as zero.
inline uint64_t numberAt(std::string_view record, uint64_t offset, size_t width) {
  uint64_t number = 0;
  after(record, offset).copy(reinterpret_cast<char *>(&number), width);
  return number;
}

/// Each number takes as many bytes as its type has.
template <typename... Numbers>
std::string packNumbers(Numbers... numbers) {
  std::string record;
  (record.append(reinterpret_cast<const char *>(&numbers), sizeof numbers), ...);
  return record;
}

} // namespace kiln::runtime
