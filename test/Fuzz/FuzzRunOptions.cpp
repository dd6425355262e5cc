// Parses kiln-run's command line, with an argument on each line.
#include "test/Fuzz/Lines.h"
#include "tools/kiln-run/Options.h"

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string text(data, size);
  try {
    kiln::run::parseOptions(splitIntoArguments(text));
  } catch (const kiln::run::UsageError &) {
    return 0;
  }
  return 0;
}
