// Questions about chains of views, and about where values come from.
#pragma once

#include "dialects/kiln/Rewrite.h"

namespace kiln {

bool isView(mlir::Value value);

/// What `value` is a view of, or `value` itself.
mlir::Value skipViews(mlir::Value value);

/// What `value` is a reshape or a permutation of, or `value` itself.
mlir::Value skipRearrangements(mlir::Value value);

/// Applies to `input` the reshapes and permutations that lead from `source` to `view`.
mlir::Value redoRearrangements(Graph &graph, mlir::Value source, mlir::Value view,
                               mlir::Value input);

/// The tensor that `value` rearranges or pads, from which it can be recovered; else null.
mlir::Value recoverableOperand(mlir::Value value);

/// Undoes on `input` the steps of `recoverableOperand` that lead from `source` to `view`.
mlir::Value undoRearrangements(Graph &graph, mlir::Value source, mlir::Value view,
                               mlir::Value input);

/// Applies a view, or a reduction, to `input`, which has the shape of its operand and any dtype.
mlir::Value repeatView(Graph &graph, mlir::Operation *view, mlir::Value input);

/// Does elementwise work on what `value` is a view of, so that it can join the kernel that makes
/// that, and takes the views again.
mlir::Value beneathViews(Graph &graph, mlir::Value value,
                         llvm::function_ref<mlir::Value(mlir::Value)> work);

/// `value`, cut to a size of 1 along each dimension along which it is known not to vary.
mlir::Value withoutRepeats(Graph &graph, mlir::Value value);
bool mayVaryAlong(mlir::Value value, int64_t dim);

llvm::SmallVector<int64_t> inverse(llvm::ArrayRef<int64_t> order);

/// Whether a few ops compute `value` from parameters and constants alone.
bool comesFromWeights(mlir::Value value);

} // namespace kiln
