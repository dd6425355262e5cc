// Matches a pattern of the `pdl` dialect. MLIR's own interpreter cannot try operands in another
// order, match a composite, or say why it failed.
#pragma once

#include "passes/graph/user/PdllComposites.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

namespace kiln::pdll {

/// What each value of a `pdl.pattern` stands for.
using Bindings = llvm::DenseMap<mlir::Value, Entity>;

/// The arguments of a call to native code.
llvm::SmallVector<Entity> entitiesOf(mlir::ValueRange variables, const Bindings &bindings);

/// The ops from which matching goes backwards: the root, and then each that no other op uses and
/// that shares a value with one before it. `covered` gets all that they are computed from.
llvm::SmallVector<mlir::pdl::OperationOp> startsOf(mlir::pdl::PatternOp pattern,
                                                   llvm::SetVector<mlir::Operation *> &covered);

class Matcher {
public:
  /// Gives true to end the search.
  using Accept = llvm::function_ref<bool(const Bindings &)>;

  explicit Matcher(mlir::pdl::PatternOp pattern);

  /// Offers each match, with the operands in their written order first. Fails, with a report, if a
  /// constraint is misused.
  mlir::LogicalResult match(const Site &site, Accept accept);

private:
  class Search;

  mlir::pdl::PatternOp pattern;
  llvm::SmallVector<mlir::pdl::OperationOp> starts;
  int opCount = 0;
  llvm::DenseMap<mlir::Operation *, std::unique_ptr<Composite>> composites;
};

} // namespace kiln::pdll
