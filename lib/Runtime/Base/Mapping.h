// Memory that comes straight from the kernel.
#pragma once

#include "lib/Runtime/Base/Bytes.h"

#include <string>
#include <utility>

namespace kiln::runtime {

inline constexpr size_t kHugePage = 2 << 20;

/// Page-aligned, and on huge pages where it is large and the system has them.
class Mapping {
public:
  Mapping() = default;
  Mapping(Mapping &&other) noexcept : range(std::exchange(other.range, {})) {}
  Mapping &operator=(Mapping other) noexcept {
    std::swap(range, other.range);
    return *this;
  }
  ~Mapping();

  /// Zeroed memory. The address is not null, even for no bytes.
  static Mapping allocate(size_t size);
  /// A file's contents, read-only. `-` is standard input, and a pipe is read to its end.
  static Mapping ofFile(const std::string &path);

  /// Grows to at least `size` bytes, losing the contents if it has to.
  std::byte *reserve(size_t size) {
    if (size > range.size() || !range.data())
      grow(size);
    return range.data();
  }

  /// The same, but keeps the first `used` bytes, and grows by doubling.
  std::byte *extend(size_t used, size_t size);

  /// Gives back the pages after the first `size` bytes, which stay where they are.
  void truncate(size_t size) noexcept;

  std::byte *data() const { return range.data(); }
  Bytes bytes() const { return range; }

private:
  static Mapping map(size_t size, int protection, int flags, int file);
  void grow(size_t size);

  std::span<std::byte> range;
};

/// Maps the pages under `bytes` in one go, which is quicker than faulting on each.
void prefault(Bytes bytes);

constexpr size_t alignUp(size_t size, size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

} // namespace kiln::runtime
