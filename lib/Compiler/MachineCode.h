#pragma once

#include "passes/cpu/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

enum class CodeForm : uint8_t { LlvmIr, Assembly, SharedObject };

/// Optimises and compiles a module in the LLVM dialect. No system linker is needed.
mlir::FailureOr<std::string> generateCode(mlir::ModuleOp module, const cpu::Target &target,
                                          CodeForm form);

} // namespace kiln
