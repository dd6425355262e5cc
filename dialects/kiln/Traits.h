// What passes ask of a core op, so that they keep no lists of op names.
#pragma once

#include "mlir/IR/OpDefinition.h"

namespace kiln::trait {

/// Only renumbers the elements of its operand, so it costs nothing inside a kernel.
template <typename Op>
struct View : mlir::OpTrait::TraitBase<Op, View> {};

/// Each element depends on the operands' elements at the same index.
template <typename Op>
struct Elementwise : mlir::OpTrait::TraitBase<Op, Elementwise> {};

/// Any one element is cheap to compute alone, so the op can be fused into its users.
template <typename Op>
struct Inlinable : mlir::OpTrait::TraitBase<Op, Inlinable> {};

/// Sets the loop structure of the kernel that holds it.
template <typename Op>
struct Anchor : mlir::OpTrait::TraitBase<Op, Anchor> {};

/// An anchor that finishes each element once, so that elementwise work on it can join its kernel.
template <typename Op>
struct TakesEpilogue : mlir::OpTrait::TraitBase<Op, TakesEpilogue> {};

/// The precision classes. See `precisionClassOf`.
template <typename Op>
struct AlwaysLow : mlir::OpTrait::TraitBase<Op, AlwaysLow> {};
template <typename Op>
struct FollowsOperands : mlir::OpTrait::TraitBase<Op, FollowsOperands> {};
template <typename Op>
struct NeverLow : mlir::OpTrait::TraitBase<Op, NeverLow> {};

} // namespace kiln::trait
