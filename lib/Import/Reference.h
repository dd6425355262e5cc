// A model as LibTorch runs it, to check a compiled one against. Failures are thrown.
#pragma once

#include "lib/Import/ImportOptions.h"
#include "lib/Runtime/Base/TensorView.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Methods and their inputs are numbered as in the artifact that the same options give.
class Reference {
public:
  virtual ~Reference() = default;

  /// Gives each output to `receive`, depth first, and then each input as the call left it.
  virtual void run(size_t method, llvm::ArrayRef<runtime::TensorView> inputs,
                   llvm::function_ref<void(const runtime::TensorView &)> receive) = 0;

  /// Values of the named sizes at which the model is known to run, if the file has any.
  virtual std::map<std::string, int64_t> exampleSizes() const { return {}; }

  /// Whether a trace left Python scalars as 0-dim tensors, which LibTorch promotes otherwise than
  /// the traced program did.
  virtual bool hasTracedScalars(size_t method) const { return false; }

  /// Whether a method picks elements by rank, where LibTorch leaves the order of equal ones open.
  virtual bool breaksTies(size_t method) const = 0;
  /// Whether a method loops until a tensor's values say so, which on some inputs is never.
  virtual bool loopsOnValues(size_t method) const = 0;

  /// Moves each parameter, and from now on each float input, by a few rounding errors. The two
  /// directions, 1 and -1, are opposite.
  virtual void nudge(int direction) = 0;

  /// Before any run, makes a method return the tensors that its submodules return, in the order in
  /// which they finish. Gives the path of each one's module. Calls in branches and loops are left.
  virtual std::vector<std::string> exposeSubmodules(size_t method) = 0;
  /// The model as it now is, in the `ts` dialect.
  virtual mlir::OwningOpRef<mlir::ModuleOp> import() const = 0;
};

} // namespace kiln
