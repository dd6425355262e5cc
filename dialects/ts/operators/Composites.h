// Steps that several families of operators share.
#pragma once

#include "dialects/ts/expansion/Datum.h"

namespace kiln::ts {

using Tensors = std::vector<Tensor>;
using TensorPair = std::pair<Tensor, Tensor>;
using OptionalTensor = std::optional<Tensor>;
using OptionalDType = std::optional<DType>;
/// The dimensions to reduce, where they are given.
using Dims = std::optional<Ints>;

void requireRank(const Tensor &x, int64_t rank, llvm::StringRef what);
void requireLeastRank(const Tensor &x, int64_t rank);
void requireMostRank(const Tensor &x, int64_t rank);
void requireNotBool(const Tensor &x);
void requireMask(const Tensor &mask);
void requireIndexDType(const Tensor &indices);
/// Ends the call with `message` unless every element of `condition` is true.
void requireAll(const Tensor &condition, const llvm::Twine &message);
/// Refuses an operator that is random, or updates statistics, because it is in training mode.
[[noreturn]] void refuseTraining(llvm::StringRef what);
/// The value of `size`, which must be fixed. `what` names it in the refusal.
int64_t fixed(const Size &size, llvm::StringRef what);
/// `count`, as the length of a list that is about to be made. One above the limit is refused.
int64_t listLength(const Size &count);

/// The shape of `x`, with `sizes` in place of `dim`.
Shape shapeWith(const Tensor &x, int64_t dim, llvm::ArrayRef<Size> sizes);
Tensor atLeastVector(const Tensor &x);
Tensor isFinite(const Tensor &x);
/// Broadcasts as an assignment does, which may also drop leading dimensions of size 1.
Tensor fitTo(Tensor x, llvm::ArrayRef<Size> shape);
Tensor flip(const Tensor &x, int64_t dim);
/// Each element `count` times in a row.
Tensor repeatEach(const Tensor &x, int64_t dim, const Size &count);
/// Adds `before` and `after` elements of the 0-dim `fill` to one dimension.
Tensor padAlong(const Tensor &x, int64_t dim, const Size &before, const Size &after,
                const Tensor &fill);
/// `base`, with `update` in place of the elements `start`, `start + step`, ... along `dim`.
Tensor insertAlong(const Tensor &base, int64_t dim, const Tensor &update, const Size &start,
                   const Size &step = 1);

/// As `torch.gather`, for `i64` indices whose other sizes are those of `x`.
Tensor takeAlong(const Tensor &x, int64_t dim, const Tensor &indices, bool wrap = false);
/// Its inverse. `indices` broadcast to the shape of `updates`.
Tensor putAlong(const Tensor &base, int64_t dim, const Tensor &indices, const Tensor &updates,
                std::optional<Combiner> combiner = std::nullopt, bool wrap = false);
Tensor scan(Combiner combiner, const Tensor &x, int64_t dim);
/// Stable, with NaN as the largest value.
Tensor argsort(const Tensor &x, int64_t dim, bool descending = false);
/// The positions at which a `bool` vector is true.
Tensor positionsOf(const Tensor &flags);
/// A `bool` vector of `count` elements that is true at `positions`, which may count from the end.
Tensor flagsAt(const Tensor &positions, const Size &count);
/// The greatest element of an `i64` tensor, or `least` if that is greater.
Size greatestOf(const Tensor &counts, int64_t least = 0);
/// How many halvings bring `count` down to zero.
Size bitLength(const Size &count);

/// A quantised layer's weight: a tensor of floats, or its integers, scales and zero points.
Tensor packedWeight(const Datum &weight);

/// Applies `step` for each index below `count`. It must keep the types of the tensors it carries.
Tensors iterate(const Size &count, Tensors carried,
                llvm::function_ref<Tensors(const Size &index, const Tensors &carried)> step);

} // namespace kiln::ts
