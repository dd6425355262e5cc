#pragma once

#include "llvm/Support/CommandLine.h"

#include <vector>

namespace kiln {

/// LLVM has one table of flags for the process. While this lives, the table starts empty, so a
/// program's flags can neither clash with new ones nor be reset. The new ones go with it.
class HiddenFlags {
public:
  HiddenFlags() {
    // LLVM registers its common flags when it is first asked for any.
    llvm::cl::getRegisteredOptions();
    for (llvm::cl::SubCommand *command : llvm::cl::getRegisteredSubcommands()) {
      hidden.emplace_back(command, *command);
      command->reset();
    }
  }
  HiddenFlags(const HiddenFlags &) = delete;
  ~HiddenFlags() {
    for (auto &[command, contents] : hidden)
      *command = std::move(contents);
  }

private:
  std::vector<std::pair<llvm::cl::SubCommand *, llvm::cl::SubCommand>> hidden;
};

} // namespace kiln
