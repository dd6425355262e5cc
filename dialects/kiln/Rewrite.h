// Named rewrites of single values, and those that give the core ops their canonical forms.
#pragma once

#include "dialects/kiln/Graph.h"

#include "mlir/IR/PatternMatch.h"

#include <functional>
#include <vector>

namespace kiln {

/// A named way to replace one value. `apply` gives the replacement; where the rewrite does not
/// match, it builds nothing and gives null.
struct Rewrite {
  llvm::StringRef name;
  llvm::StringRef summary;
  std::function<mlir::Value(mlir::Operation *, Graph &)> apply;

  template <typename Op>
  Rewrite(llvm::StringRef name, llvm::StringRef summary, mlir::Value (*function)(Op, Graph &))
      : name(name), summary(summary), apply([function](mlir::Operation *op, Graph &graph) {
          if constexpr (std::is_pointer_v<Op>)
            return function(op, graph);
          else
            return mlir::isa<Op>(op) ? function(mlir::cast<Op>(op), graph) : mlir::Value();
        }) {}
};

/// With `trace`, each use emits a remark.
void addPatterns(mlir::RewritePatternSet &patterns, llvm::ArrayRef<Rewrite> rewrites,
                 bool trace = false);

/// `--canonicalize` applies all three, and `--kiln-simplify` the first two.
std::vector<Rewrite> viewRewrites();
std::vector<Rewrite> elementwiseRewrites();
std::vector<Rewrite> arithmeticRewrites();

/// Repeats an elementwise op on other operands, which may have another shape.
mlir::Value repeatElementwise(Graph &graph, mlir::Operation *op, mlir::ValueRange operands);

/// The value of a `kiln.constant` of a float dtype.
std::optional<double> floatConstantOf(mlir::Value value);

/// The `kiln.map` of `function` that defines `value`, or null.
MapOp mapOf(mlir::Value value, Function function);

} // namespace kiln
