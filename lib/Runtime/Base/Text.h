// Pieces of error messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace kiln::runtime {

/// `'name'`, with control characters escaped.
std::string quote(std::string_view name);

/// `'a', 'b', 'c'`. A very long list is cut short, with a count of the rest.
std::string quoteAll(std::span<const std::string> names);

/// `[1, 128]`.
std::string formatShape(std::span<const int64_t> shape);

/// `; did you mean 'x'?` where one of `candidates` is close to `name`, and otherwise nothing.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

/// Replaces each `{N}` in `message` by `values[N]`.
std::string substitute(std::string_view message, std::span<const int64_t> values);

} // namespace kiln::runtime
