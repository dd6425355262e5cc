#pragma once

#include "passes/targets/cpu/Dialect.h"

#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace kiln {

enum class CodeForm : uint8_t { LlvmIr, Assembly, SharedObject };

/// The nested module that code generation left for `role`, or null.
mlir::ModuleOp codeOf(mlir::ModuleOp module, llvm::StringRef role);

/// Optimises and compiles a module in the LLVM dialect. No system linker is needed.
mlir::FailureOr<std::string> generateCode(mlir::ModuleOp module, cpu::TargetAttr target,
                                          CodeForm form);
llvm::Expected<std::string> generateCode(llvm::Module &module, cpu::TargetAttr target,
                                         CodeForm form);

/// `pipeline` is written as for `opt -passes`.
void optimize(llvm::Module &module, llvm::TargetMachine &machine, llvm::StringRef pipeline);
llvm::Expected<std::string> emitCode(llvm::Module &module, llvm::TargetMachine &machine,
                                     CodeForm form);

/// Runs a tool that reads `input` from one file and writes another, and gives that one's contents.
llvm::Expected<std::string> convertThroughFiles(
    llvm::StringRef input,
    llvm::function_ref<llvm::Error(const std::string &from, const std::string &to)> tool);

} // namespace kiln
