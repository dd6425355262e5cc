#pragma once

#include "lib/Compiler/Compiler.h"

namespace kiln {

/// Registers the flags that steer graph rewrites, for as long as it lives.
struct RewriteFlags {
  explicit RewriteFlags(llvm::cl::OptionCategory &category)
      : files("rewrites", llvm::cl::cat(category), llvm::cl::value_desc("file.pdll"),
              llvm::cl::desc("Apply your own graph rewrites (repeatable)")),
        disabled("disable-rewrites", llvm::cl::cat(category), llvm::cl::CommaSeparated,
                 llvm::cl::value_desc("names"), llvm::cl::desc("Graph rewrites to leave out")),
        trace("trace-rewrites", llvm::cl::cat(category),
              llvm::cl::desc("Say where each graph rewrite is applied")),
        list("list-rewrites", llvm::cl::cat(category),
             llvm::cl::desc("Print the graph rewrites, and compile nothing")) {}

  SimplifyPassOptions read() const {
    return {.files = {files.begin(), files.end()},
            .disabled = {disabled.begin(), disabled.end()},
            .list = list,
            .trace = trace};
  }

  llvm::cl::list<std::string> files;
  llvm::cl::list<std::string> disabled;
  llvm::cl::opt<bool> trace;
  llvm::cl::opt<bool> list;
};

} // namespace kiln
