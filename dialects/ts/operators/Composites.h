// Steps that several families of operators share.
#pragma once

#include "dialects/ts/expansion/Tensor.h"

namespace kiln::ts {

using Tensors = std::vector<Tensor>;
using TensorPair = std::pair<Tensor, Tensor>;
using OptionalTensor = std::optional<Tensor>;

void requireRank(const Tensor &x, int64_t rank, llvm::StringRef what);
void requireNotBool(const Tensor &x);
void requireIndexDType(const Tensor &indices);
/// Ends the call with `message` unless every element of `condition` is true.
void requireAll(const Tensor &condition, const llvm::Twine &message);
/// Refuses an operator that is random, or updates statistics, because it is in training mode.
[[noreturn]] void refuseTraining(llvm::StringRef what);
/// The value of `size`, which must be fixed. `what` names it in the refusal.
int64_t fixed(const Size &size, llvm::StringRef what);

/// The shape of `x`, with `sizes` in place of `dim`.
Shape shapeWith(const Tensor &x, int64_t dim, llvm::ArrayRef<Size> sizes);
Tensor atLeastVector(const Tensor &x);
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
/// How many halvings bring `count` down to zero.
Size bitLength(const Size &count);

/// Applies `step` for each index below `count`. It must keep the types of the tensors it carries.
Tensors iterate(const Size &count, Tensors carried,
                llvm::function_ref<Tensors(const Size &index, const Tensors &carried)> step);

} // namespace kiln::ts
