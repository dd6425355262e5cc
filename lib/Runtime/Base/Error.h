// The one exception type that the runtime throws.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace kiln::runtime {

/// Joins strings and numbers.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::string text;
  auto append = [&](const auto &part) {
    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(part)>>)
      text += std::to_string(part);
    else
      text += part;
  };
  (append(parts), ...);
  return text;
}

/// What went wrong. The values are those of `kiln_status`.
enum class Cause {
  InvalidArgument = 1,
  Io,
  BadFile,
  Unsupported,
  RunFailed,
  OutOfMemory,
  Cancelled,
  TimedOut
};

class Error : public std::runtime_error {
public:
  template <typename... Parts>
  Error(Cause cause, const Parts &...parts) : std::runtime_error(concat(parts...)), cause(cause) {}

  Cause cause;
};

template <typename... Parts>
[[noreturn]] void rejectFile(const Parts &...parts) {
  throw Error(Cause::BadFile, parts...);
}

} // namespace kiln::runtime
