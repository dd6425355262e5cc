// Memory that follows what recent calls have needed.
#pragma once

#include "lib/Runtime/Base/Mapping.h"

#include <algorithm>

namespace kiln::runtime {

/// It grows as a `Mapping` does, so a call that needs no more than recent ones allocates nothing.
class ElasticMemory {
public:
  std::byte *reserve(size_t size) { return mapping.reserve(note(size)); }
  std::byte *extend(size_t used, size_t size) { return mapping.extend(used, note(size)); }

  /// Gives back what nobody has asked for since the last time, if that is most of it. The first
  /// `liveBytes` stay in any case.
  void shrink(size_t liveBytes = 0) noexcept {
    size_t needed = std::max(std::exchange(peak, 0), liveBytes);
    if (needed < bytes().size() / 2)
      mapping.truncate(needed);
  }

  std::byte *data() const { return mapping.data(); }
  Bytes bytes() const { return mapping.bytes(); }

private:
  size_t note(size_t size) {
    peak = std::max({peak, size, size_t{1}});
    return size;
  }

  Mapping mapping;
  size_t peak = 0;
};

} // namespace kiln::runtime
