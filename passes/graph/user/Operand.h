#pragma once

#include "dialects/kiln/Graph.h"
#include "passes/graph/user/Outline.h"

namespace kiln {

/// What a pattern's argument is bound to: a value of the graph, permuted and then reshaped. The
/// tensor that the model's author had in hand may be gone, since chains of views are merged.
struct Operand {
  explicit Operand(mlir::Value value);

  mlir::Type type() const { return tensorType(shape, dtypeOf(value), value.getContext()); }
  /// Whether it is `value` itself.
  bool isPlain() const { return *this == Operand(value); }
  /// Where element `index` is in `value`.
  Index sourceIndex(const Index &index) const;
  mlir::Value build(Graph &graph) const;

  bool operator==(const Operand &) const = default;

  mlir::Value value;
  llvm::SmallVector<int64_t> order;
  Shape shape;
};

/// What an argument may be, given where it was seen, with those most like its example first.
/// `isLowRank` says that another argument's example has more dimensions, as beside a bias.
llvm::SmallVector<Operand> candidatesFor(llvm::ArrayRef<Sighting> sightings, mlir::Type example,
                                         bool isLowRank, mlir::Value root);

} // namespace kiln
