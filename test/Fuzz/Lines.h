#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

/// Turns each line of `text` into a C string, in place, as the arguments of a command line.
inline std::vector<const char *> splitIntoArguments(std::string &text) {
  std::ranges::replace(text, '\n', '\0');
  std::vector<const char *> arguments;
  for (size_t start = 0; start < text.size(); start += std::strlen(arguments.back()) + 1)
    arguments.push_back(&text[start]);
  return arguments;
}
