#include "lib/Support/CommandLine.h"

#include "lib/Runtime/Base/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace kiln {

/// LLVM's own handler aborts. This one may not allocate, and so runs no destructors.
static void exitOutOfMemory(void *, const char *, bool) {
  std::fputs("error: out of memory\n", stderr);
  std::_Exit(kExitBadInput);
}

/// LLVM's standard streams report a failed write as a crash, when they are destroyed.
static void checkStandardStreams() {
  llvm::outs().flush();
  if (llvm::outs().has_error())
    std::_Exit(
        reportBadInput("cannot write to standard output: " + llvm::outs().error().message()));
  llvm::errs().clear_error();
}

void parseCommandLine(int argc, char **argv, llvm::cl::OptionCategory &category,
                      llvm::StringRef overview, llvm::StringRef example) {
  // The parser keeps references to both texts.
  static const std::string kOverview = overview.str();
  static const std::string kExample = ("\nEXAMPLE:\n  " + example + "\n").str();
  static const llvm::cl::extrahelp kHelp(kExample);

  llvm::setBugReportMsg("This crash is a bug in Kiln, or in a plugin. Please report it.\n");
  llvm::install_bad_alloc_error_handler(exitOutOfMemory);
  // A write beyond the limit on file sizes then fails as one to a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  // Streams that are made before this is registered are destroyed after it has run.
  llvm::outs();
  llvm::errs();
  std::atexit(checkStandardStreams);
  llvm::cl::HideUnrelatedOptions(category);
  llvm::cl::SetVersionPrinter([tool = llvm::sys::path::filename(argv[0])](llvm::raw_ostream &out) {
    out << tool << " " KILN_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
  });
  if (!llvm::cl::ParseCommandLineOptions(argc, argv, kOverview, &llvm::errs()))
    std::exit(kExitBadUsage);
}

int reportBadUsage(const llvm::Twine &message) {
  llvm::WithColor::error() << message << "\n";
  return kExitBadUsage;
}

int reportBadInput(const llvm::Twine &message) {
  llvm::WithColor::error() << message << "\n";
  return kExitBadInput;
}

std::string didYouMean(llvm::StringRef typed, llvm::ArrayRef<std::string> candidates) {
  return runtime::suggest(typed, {candidates.data(), candidates.size()});
}

std::string shellWord(llvm::StringRef word) {
  auto isPlain = [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_-+=:,./").contains(c); };
  if (!word.empty() && llvm::all_of(word, isPlain))
    return word.str();
  return "'" + llvm::join(llvm::split(word, '\''), "'\\''") + "'";
}

} // namespace kiln
