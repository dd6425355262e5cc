// What passes ask of an op, and it answers by yes or no. Interfaces.td has the other questions.
#pragma once

#include "mlir/IR/OpDefinition.h"

namespace kiln::trait {

/// Each element depends on the operands' elements at the same index.
template <typename Op>
struct Elementwise : mlir::OpTrait::TraitBase<Op, Elementwise> {};

/// Sets the loop structure of the kernel that holds it.
template <typename Op>
struct Anchor : mlir::OpTrait::TraitBase<Op, Anchor> {};

/// An anchor that finishes each element once, so that elementwise work on it can join its kernel.
template <typename Op>
struct TakesEpilogue : mlir::OpTrait::TraitBase<Op, TakesEpilogue> {};

/// Gives its operand in the form that a kernel wants, so a weight is stored that way though it
/// grows.
template <typename Op>
struct Reformats : mlir::OpTrait::TraitBase<Op, Reformats> {};

/// Runs in the host program, and not in a kernel.
template <typename Op>
struct Steers : mlir::OpTrait::TraitBase<Op, Steers> {};

/// Can be read from saved IR and printed, and nothing more.
template <typename Op>
struct Retired : mlir::OpTrait::TraitBase<Op, Retired> {};

/// The precision classes. See `precisionClassOf`.
template <typename Op>
struct AlwaysLow : mlir::OpTrait::TraitBase<Op, AlwaysLow> {};
template <typename Op>
struct FollowsOperands : mlir::OpTrait::TraitBase<Op, FollowsOperands> {};
template <typename Op>
struct NeverLow : mlir::OpTrait::TraitBase<Op, NeverLow> {};

} // namespace kiln::trait
