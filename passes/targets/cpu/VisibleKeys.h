// Finds the keys that an attention's bias leaves to a query.
#pragma once

#include "passes/targets/cpu/Task.h"

namespace kiln::cpu {

struct KeyRange {
  Size begin, end;
};

/// A range outside which no key has any weight for `count` queries. `queryAt` gives the index of
/// one in `bias`, but for the last dimension.
KeyRange visibleKeys(Task &task, mlir::Value bias, const Size &count,
                     llvm::function_ref<Index(const Size &)> queryAt);

} // namespace kiln::cpu
