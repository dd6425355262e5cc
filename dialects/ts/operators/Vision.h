// The parts of torchvision's family of operators.
#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

void defineRegionPooling(OperatorTable &table);

/// `image[batch, y, x]`, of the shape that the three broadcast to. Each of the image's further
/// dimensions takes the index of the result's dimension that `others` names.
Tensor readPixels(const Tensor &image, const Tensor &batch, const Tensor &y, const Tensor &x,
                  llvm::ArrayRef<int64_t> others);

} // namespace kiln::ts
