#pragma once

#include "passes/graph/user/Comparison.h"
#include "passes/graph/user/GenericFunction.h"

namespace kiln {

/// How an argument may differ from its example.
struct Latitude {
  bool anyRank = true;
  /// A float may have any float dtype.
  bool anyFloat = true;
  /// The dimensions that must keep their size, counted from the end: -1 is the last.
  llvm::SmallVector<int64_t> fixedDims;
};

/// Finds where a graph computes what a function does, at any types and however it is spelt.
///
/// Outline.h proposes the arguments, the front end expands the function for their types, and
/// Comparison.h proves that expansion equal to the graph.
class SubgraphPattern {
public:
  struct Match {
    llvm::ArrayRef<Operand> operands;
    /// The graph's values. They may be reshapes of the function's results, which have `types`.
    llvm::ArrayRef<mlir::Value> results;
    mlir::TypeRange types;
  };
  /// Gives true to end the search.
  using Accept = llvm::function_ref<bool(const Match &)>;

  /// `latitudes` has one for each argument.
  SubgraphPattern(mlir::func::FuncOp source, llvm::ArrayRef<Latitude> latitudes);

  /// Why the function cannot be a pattern. Empty if it can.
  llvm::StringRef problem() const { return reason; }
  llvm::ArrayRef<mlir::Type> examples() const { return function.examples(); }
  mlir::TypeRange exampleResults() const;

  /// Offers each match whose main result is `root`, and gives true once one is accepted.
  bool match(mlir::Value root, NearMiss &miss, Accept accept);

private:
  class Search;

  /// The function at its examples, whose outline is looked for.
  struct Sketch {
    GenericFunction::Form form;
    const GenericFunction::Instance *instance;
    /// The numbers of the results. Each after the first shares an argument with one before it.
    llvm::SmallVector<unsigned> order;
  };

  std::string addSketch(GenericFunction::Form form);

  GenericFunction function;
  llvm::SmallVector<Latitude> latitudes;
  llvm::SmallVector<Sketch, 3> sketches;
  std::string reason;
};

} // namespace kiln
