// Which element of an operand an op reads, as expressions in the index of its result.
#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln {

using Index = Shape;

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

/// The index into the operand of `view` for element `index` of its result.
Index viewedIndex(mlir::Operation *view, llvm::ArrayRef<Size> index);

/// An element of a row-major tensor.
struct Access {
  mlir::Value tensor;
  Size offset;
};

/// Follows element `index` of `value` through views, but not through `last`.
Access traceViews(mlir::Value value, Index index, mlir::Value last = {});

/// The offsets that computing element `index` of `value` reads in the kernel's arguments, and the
/// indices on which it branches. Indices that come from data appear as symbols.
llvm::SmallVector<Size> collectOffsets(mlir::Value value, Index index);

/// Whether `offset` neither stays the same nor goes up by one when the symbol `lane` does.
bool isScattered(const Size &offset, llvm::StringRef lane);

/// How many of `collectOffsets` are scattered, if vectors of `width` run along the symbol
/// `position`.
int64_t countGathers(mlir::Value value, const Index &index, const Size &position, int64_t width);

/// Whether `[B, M, T, R]` can be read through views from the memory of `source`: each run of `R` is
/// contiguous there, and run `t` is the same distance from the start of every row.
bool isReadableAsRuns(mlir::Value lhs, mlir::Value source);

} // namespace kiln
