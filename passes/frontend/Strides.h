// The strides that PyTorch gives tensors. They decide whether `reshape` makes a view or a copy.
#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln::ts {

/// A tensor's sizes, and its strides where they are known.
struct Strided {
  static Strided contiguous(const Shape &shape);

  /// Whether it is provably contiguous.
  bool isContiguous() const;
  /// The dimensions from the outermost in memory, if it provably fills a range of that.
  std::optional<llvm::SmallVector<int64_t>> denseOrder() const;
  /// Whether the dimensions provably lie in memory in their own order, perhaps with gaps.
  bool isRowMajor() const;
  /// Whether `contiguous` returns it as it is, and `reshape` a view of it, if that can be told.
  std::optional<bool> staysAsItIs() const;
  std::optional<bool> canBeViewedAs(const Shape &target) const;

  /// The layout of the result of a core view op, given that this is its operand's.
  Strided through(mlir::Operation *view) const;

  Shape shape;
  std::optional<Shape> strides;
  /// From the start of its storage. It means nothing without the strides.
  Size offset;
};

} // namespace kiln::ts
