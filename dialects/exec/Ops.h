// The `exec` dialect. Ops.td describes it.
#pragma once

#include "dialects/kiln/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

#include "dialects/exec/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/exec/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/exec/Launch.h.inc"
#include "dialects/exec/Types.h.inc"
#define GET_OP_CLASSES
#include "dialects/exec/Ops.h.inc"

namespace kiln::exec {

struct Kernel;
struct Link;

/// A legal schedule. Pricing can take a while, so it waits until it is asked for. Only the order of
/// one kernel's prices means anything.
struct Candidate {
  mlir::Attribute schedule;
  std::function<double()> price;
};
using Candidates = std::vector<Candidate>;

} // namespace kiln::exec

#include "dialects/exec/Target.h.inc"

namespace kiln::exec {

inline constexpr llvm::StringLiteral kTarget = "exec.target";
inline constexpr llvm::StringLiteral kPrepares = "exec.prepares";

inline bool preparesWeights(mlir::Operation *function) { return function->hasAttr(kPrepares); }

/// What runs a module, or one of its functions, programs or kernels. Null before the layout.
Target targetOf(mlir::Operation *op);

} // namespace kiln::exec
