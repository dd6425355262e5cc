// The calls that stand for `torch.autograd` between type inference and lowering.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace kiln::ts {

class OperatorTable;

/// Gives one gradient per input, until `--kiln-differentiate` replaces it.
inline constexpr llvm::StringLiteral kGrad = "aten::grad";
/// A view that gradients can be taken for. It stands for its argument after `requires_grad_`.
inline constexpr llvm::StringLiteral kTrack = "kiln::track";
/// A view that `contiguous` is given under `no_grad`. No gradient through it is known to be right.
inline constexpr llvm::StringLiteral kDetachIfCopied = "kiln::detach_if_copied";
/// `(callee, gradients of its results, inputs, its arguments...)` gives the inputs' gradients.
inline constexpr llvm::StringLiteral kPullBack = "kiln::pull_back";
/// `(gradient, tensor)` gives the gradient with the tensor's dtype and expressions for its sizes.
inline constexpr llvm::StringLiteral kGradientLike = "kiln::gradient_like";
/// The attribute of a `ts.read` whose parameter has that flag, in a method that takes gradients.
inline constexpr llvm::StringLiteral kRequiresGrad = "requires_grad";

void defineAutograd(OperatorTable &table);

} // namespace kiln::ts
