// What the compiler's command-line tools have in common.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/CommandLine.h"

#include <string>

namespace kiln {

inline constexpr int kExitBadInput = 1;
inline constexpr int kExitBadUsage = 2;

/// Parses the registered options, and exits with `kExitBadUsage` if it cannot. `--help` shows
/// `overview`, the options of `category` and `example`; `--version` shows Kiln's version.
void parseCommandLine(int argc, char **argv, llvm::cl::OptionCategory &category,
                      llvm::StringRef overview, llvm::StringRef example);

/// Each prints `error: <message>` and returns the status to exit with.
int reportBadUsage(const llvm::Twine &message);
int reportBadInput(const llvm::Twine &message);

/// `; did you mean 'x'?` if a candidate is close to `typed`, else nothing.
std::string didYouMean(llvm::StringRef typed, llvm::ArrayRef<std::string> candidates);

/// `word`, quoted if a shell would otherwise change it.
std::string shellWord(llvm::StringRef word);

} // namespace kiln
