// Runs a TorchScript file in LibTorch, to check a compiled model against. Failures are thrown.
#pragma once

#include "lib/Import/ImportOptions.h"
#include "lib/Runtime/Base/TensorView.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Methods and their inputs are numbered as in the artifact that the same options give.
class Reference {
public:
  Reference(llvm::StringRef path, const ImportOptions &options, mlir::MLIRContext &context);
  ~Reference();

  /// Gives each output to `receive`, depth first, and then each input as the call left it.
  void run(size_t method, llvm::ArrayRef<runtime::TensorView> inputs,
           llvm::function_ref<void(const runtime::TensorView &)> receive);

  /// Whether a trace left Python scalars as 0-dim tensors, which LibTorch promotes otherwise than
  /// the traced program did.
  bool hasTracedScalars(size_t method) const;

  /// Whether a method picks elements by rank, where LibTorch leaves the order of equal ones open.
  bool breaksTies(size_t method) const;
  /// Whether a method loops until a tensor's values say so, which on some inputs is never.
  bool loopsOnValues(size_t method) const;

  /// Moves each parameter, and from now on each float input, by a few rounding errors. The two
  /// directions, 1 and -1, are opposite.
  void nudge(int direction);

  /// Before any run, makes a method return the tensors that its submodules return, in the order in
  /// which they finish. Gives the path of each one's module. Calls in branches and loops are left.
  std::vector<std::string> exposeSubmodules(size_t method);
  /// The model as it now is, in the `ts` dialect.
  mlir::OwningOpRef<mlir::ModuleOp> import() const;

private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded;
};

} // namespace kiln
