// An open file.
#pragma once

#include "lib/Runtime/Base/Bytes.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace kiln::runtime {

class Descriptor {
public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(Descriptor &&other) noexcept : number(other.release()) {}
  Descriptor &operator=(Descriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number >= 0; }
  int get() const { return number; }
  int release() { return std::exchange(number, -1); }

  /// Writes everything, at `offset` or else at the file's position. False, with `errno`, on
  /// failure.
  [[nodiscard]] bool write(Bytes bytes, std::optional<uint64_t> offset = std::nullopt) const;
  /// Writes what is left to read of this file to `other`. False, with `errno`, on failure.
  [[nodiscard]] bool copyTo(const Descriptor &other) const;

private:
  int number;
};

/// Throws `cannot ACTION 'PATH': REASON`, with the reason from `errno`.
[[noreturn]] void throwFileError(std::string_view action, std::string_view path);

} // namespace kiln::runtime
