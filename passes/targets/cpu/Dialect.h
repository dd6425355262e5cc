// The `cpu` dialect. Dialect.td describes it.
#pragma once

#include "dialects/exec/Kernel.h"

#include "llvm/Support/Error.h"

#include "passes/targets/cpu/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "passes/targets/cpu/Attributes.h.inc"
#define GET_OP_CLASSES
#include "passes/targets/cpu/Ops.h.inc"

namespace kiln::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

/// `native`, or a name that an architecture knows.
llvm::Expected<TargetAttr> targetNamed(llvm::StringRef name, mlir::MLIRContext *context);

} // namespace kiln::cpu
