// Parses kiln-compile's flags for inputs and precision, with an argument on each line.
#include "lib/Compiler/Precision.h"
#include "lib/Import/ImportOptions.h"
#include "test/Fuzz/Lines.h"

namespace cl = llvm::cl;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string text = "kiln-compile\n" + std::string(data, size);
  std::vector<const char *> arguments = splitIntoArguments(text);
  // `@FILE` would have LLVM read whatever file the fuzzer names.
  if (llvm::any_of(arguments, [](const char *argument) { return *argument == '@'; }))
    return -1;

  // LLVM's own flags, of which some exit, are registered on first use and then dropped.
  cl::getRegisteredOptions();
  cl::ResetCommandLineParser();
  cl::OptionCategory category("Kiln options");
  kiln::ImportFlags import(category);
  kiln::PrecisionFlags precision(category);
  if (cl::ParseCommandLineOptions(static_cast<int>(arguments.size()), arguments.data(), "",
                                  &llvm::nulls())) {
    llvm::consumeError(import.read().takeError());
    llvm::consumeError(precision.read(/*isVerifying=*/false).takeError());
  }
  cl::ResetCommandLineParser();
  return 0;
}
