// Parses the values of kiln-compile's --input and --dim.
#include "lib/Import/ImportOptions.h"

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  llvm::consumeError(kiln::parseInputSpec({data, size}).takeError());
  llvm::consumeError(kiln::parseSizeBounds({data, size}).takeError());
  return 0;
}
