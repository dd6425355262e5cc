// What a PDLL pattern names as one op, and the graph has as several. `kiln.pdll` writes each as an
// op of one operand, whose name starts with `kCompositePrefix`.
#pragma once

#include "passes/graph/user/PdllLibrary.h"
#include "passes/graph/user/UserRewrite.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

namespace kiln::pdll {

inline constexpr llvm::StringLiteral kCompositePrefix = "kiln.composite.";

/// One of PyTorch's operators, which is matched as a `kiln.Rewrite` of it would be.
struct Activation {
  llvm::StringRef name;
  llvm::StringRef callee;
  /// The string that it takes after its tensor, if any.
  llvm::StringRef option;
};
llvm::ArrayRef<Activation> activations();

/// Throws `Misuse` if the operator does not take `input`.
mlir::Value buildActivation(const Activation &activation, mlir::Value input, Graph &graph);

class Composite {
public:
  /// Null if there is none of that name, which is without the prefix.
  static std::unique_ptr<Composite> create(llvm::StringRef name, mlir::MLIRContext *context);

  /// Takes an operand, and the setting if the composite finds that out. Gives true to end the
  /// search.
  using Accept = llvm::function_ref<bool(mlir::Value, mlir::Attribute)>;

  virtual ~Composite() = default;

  /// Empty if the op may have `setting`, which is the value of its one attribute, or null.
  virtual llvm::StringRef objectionTo(mlir::Attribute /*setting*/) const { return ""; }

  /// Offers each operand of which `result` is this composite, and gives true once one is accepted.
  virtual bool match(mlir::Value result, mlir::Attribute setting, NearMiss &miss,
                     Accept accept) = 0;
};

/// Null if the op has no attribute, or the pattern leaves its value open.
mlir::Attribute settingOf(mlir::pdl::OperationOp composite);

} // namespace kiln::pdll
