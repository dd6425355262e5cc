#include "lib/Runtime/Base/Text.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <numeric>
#include <utility>
#include <vector>

namespace kiln::runtime {

static size_t editDistance(std::string_view from, std::string_view to) {
  auto differ = [](unsigned char a, unsigned char b) { return std::tolower(a) != std::tolower(b); };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + differ(letter, to[i - 1])});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

std::string quote(std::string_view name) {
  std::string text = "'";
  for (unsigned char letter : name) {
    if (letter >= ' ' && letter != 0x7f) {
      text += char(letter);
      continue;
    }
    char escape[5];
    std::snprintf(escape, sizeof escape, "\\x%02x", letter);
    text += escape;
  }
  return text + "'";
}

std::string quoteAll(std::span<const std::string> names) {
  constexpr size_t kMaxListed = 32;
  std::string text;
  for (const std::string &name : names.first(std::min(names.size(), kMaxListed)))
    text += (text.empty() ? "" : ", ") + quote(name);
  if (names.size() > kMaxListed)
    text += concat(" and ", names.size() - kMaxListed, " more");
  return text;
}

std::string formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t size : shape)
    text += concat(text.empty() ? "" : ", ", size);
  return "[" + text + "]";
}

std::string suggest(std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kMaxLength = 256;
  if (name.size() > kMaxLength)
    return "";
  const std::string *closest = nullptr;
  size_t limit = std::max<size_t>(2, name.size() / 3) + 1;
  for (const std::string &candidate : candidates) {
    size_t distance = editDistance(name, candidate);
    if (distance < limit && distance < std::max(name.size(), candidate.size())) {
      limit = distance;
      closest = &candidate;
    }
  }
  return closest ? concat("; did you mean ", quote(*closest), "?") : "";
}

std::string substitute(std::string_view message, std::span<const int64_t> values) {
  std::string text;
  const char *end = message.data() + message.size();
  for (const char *next = message.data(); next != end; ++next) {
    if (*next == '{') {
      size_t index = 0;
      auto [close, failure] = std::from_chars(next + 1, end, index);
      if (failure == std::errc() && close != end && *close == '}' && index < values.size()) {
        text += std::to_string(values[index]);
        next = close;
        continue;
      }
    }
    text += *next;
  }
  return text;
}

} // namespace kiln::runtime
