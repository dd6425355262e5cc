#pragma once

#include "mlir/IR/Location.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <stdexcept>

namespace kiln {

/// Ends an import. A line of the message that starts with `note: ` becomes a note.
struct ImportError : std::runtime_error {
  explicit ImportError(const llvm::Twine &message, mlir::LocationAttr location = {})
      : std::runtime_error(message.str()), location(location) {}

  mlir::LocationAttr location;
};

inline void throwIf(llvm::Error error) {
  if (error)
    throw ImportError(llvm::toString(std::move(error)));
}

/// `what` completes "the file is damaged: ".
[[noreturn]] inline void throwDamaged(const llvm::Twine &what) {
  throw ImportError("the file is damaged: " + what);
}

} // namespace kiln
