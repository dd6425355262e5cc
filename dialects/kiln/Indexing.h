// Positions of elements, as expressions.
#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln {

inline Index appended(Index index, llvm::ArrayRef<Size> more) {
  llvm::append_range(index, more);
  return index;
}

inline Shape leading(const Shape &shape, size_t dropped = 1) {
  return Shape(llvm::ArrayRef(shape).drop_back(dropped));
}

/// An index with a symbol `<prefix><dim>` per dimension.
Index symbolicIndex(llvm::StringRef prefix, llvm::ArrayRef<Size> shape);

/// Between an index and its row-major offset.
Size linearize(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> shape);
Index delinearize(const Size &offset, llvm::ArrayRef<Size> shape);

/// The same element's index, once the shape `from` has become `to`.
Index reshapeIndex(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> from, llvm::ArrayRef<Size> to);

/// An element of a row-major tensor.
struct Access {
  mlir::Value tensor;
  Size offset;
};

/// Follows element `index` of `value` through views, but not through `last`.
Access traceViews(mlir::Value value, Index index, mlir::Value last = {});

} // namespace kiln
