// Parses kiln-run's command line, with an argument on each line.
#include "tools/kiln-run/Options.h"

#include <algorithm>
#include <cstring>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string text(data, size);
  std::ranges::replace(text, '\n', '\0');
  std::vector<const char *> arguments;
  for (size_t start = 0; start < text.size(); start += std::strlen(arguments.back()) + 1)
    arguments.push_back(&text[start]);
  try {
    kiln::run::parseOptions(arguments);
  } catch (const kiln::run::UsageError &) {
    return 0;
  }
  return 0;
}
