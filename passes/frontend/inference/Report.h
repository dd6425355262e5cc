#pragma once

#include "mlir/IR/Operation.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <map>

namespace kiln::ts {

/// What type inference has to tell the user. An op counts once, however often it is evaluated.
class Report {
public:
  void missingOperator(llvm::StringRef name, mlir::Operation *use);
  /// `what` completes "no support for".
  void unsupported(const llvm::Twine &what, mlir::Operation *use);
  /// Where a loop or a branch is evaluated several times, the last text stands.
  void note(const llvm::Twine &text, mlir::Operation *op) { notes[op] = text.str(); }

  bool hasErrors() const { return !errors.empty(); }
  void emit() const;

private:
  struct Error {
    llvm::SetVector<mlir::Operation *> uses;
    bool isMissingOperator = false;
  };

  llvm::MapVector<std::string, Error, std::map<std::string, unsigned>> errors;
  llvm::MapVector<mlir::Operation *, std::string> notes;
};

} // namespace kiln::ts
