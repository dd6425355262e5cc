// Calls of external kernels, as operators.
#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

/// What `kiln.extern` in Python records.
inline constexpr llvm::StringLiteral kExternSchema =
    "kiln::extern(str symbol, Tensor[] operands, Tensor[] like) -> Tensor[]";

/// Each result has the shape and dtype of one of `like`, which are not read.
std::vector<Tensor> callKernel(const std::string &symbol, const std::vector<Tensor> &operands,
                               const std::vector<Tensor> &like);

void defineExterns(OperatorTable &table);

} // namespace kiln::ts
