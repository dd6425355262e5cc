// Compiles in the caller's process, as `kiln-compile` does. Link `Kiln::Compiler`.
//
// These may be called any number of times, and from any thread: calls take turns. They do not end
// the process on an error, and leave the program's own `llvm::cl` options alone.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace kiln {

struct CompileResult {
  /// If not, `output` is as it was before the call.
  bool succeeded = false;
  /// The errors, warnings and notes, as `kiln-compile` prints them.
  std::string messages;
};

/// `model` is a TorchScript or torch.export file, or saved IR. `flags` are `kiln-compile`'s, as in
/// `{"--input", "x:batch,8", "--precision=bf16"}`. What `--plugin` and `--extern` add stays for
/// later calls.
[[nodiscard]] CompileResult compileFile(llvm::StringRef model, llvm::StringRef output,
                                        llvm::ArrayRef<std::string> flags = {});

/// The same for IR at any stage that `kiln-compile` resumes from. `module` is left as it is. No
/// other thread may use its context during the call.
[[nodiscard]] CompileResult compileModule(mlir::ModuleOp module, llvm::StringRef output,
                                          llvm::ArrayRef<std::string> flags = {});

} // namespace kiln
