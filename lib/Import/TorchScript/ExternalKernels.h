// Lets LibTorch run external kernels, so that `--verify` can check all that surrounds them.
#pragma once

#include "lib/Plugin/Externs.h"

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace kiln {

/// Runs `kiln::extern`.
void runExtern(torch::jit::Stack &stack);
/// Runs an operator of `--extern`.
void runExternOperator(const ExternOperator &added, const c10::FunctionSchema &schema,
                       torch::jit::Stack &stack);

} // namespace kiln
