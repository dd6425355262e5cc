// A softmax or a normalisation as a part of the matmul's launch whose results it reads. Of the
// blocks that store some rows, the last to finish goes on to transform them. No block waits.
#pragma once

#include "passes/targets/cuda/KernelKinds.h"

namespace kiln::cuda {

struct JoinedSteps {
  Steps steps;
  /// Whether, for the sizes of a call, they leave the follower to a launch of its own.
  Size leavesFollower;
};

/// Nothing if the two are better apart. `fed` are the follower's arguments that the matmul stores.
std::optional<JoinedSteps> joinRows(const Kernel &matmul, const Kernel &follower,
                                    llvm::ArrayRef<unsigned> fed);

/// The matmul's steps, where its tiling leaves a block few enough rows to transform.
std::optional<JoinedSteps> joinedStepsOf(const Kernel &matmul);

/// The block's warps transform `count` rows of its follower from `first` on, but none from `end`
/// on.
void transformRows(ThreadBlock &block, const Size &first, int64_t count, const Size &end);

} // namespace kiln::cuda
