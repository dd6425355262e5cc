// Saved IR, as text or bytecode. Failures are reported as diagnostics.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace kiln {

/// `file`, as MLIR's parser can take it. Null for text that is too new, or too deeply nested.
std::unique_ptr<llvm::MemoryBuffer> prepareToParse(std::unique_ptr<llvm::MemoryBuffer> file,
                                                   mlir::MLIRContext &context);

/// Parses and verifies prepared text. Its ops get `withLineOfIR`.
mlir::OwningOpRef<mlir::ModuleOp> parseText(const llvm::SourceMgr &sources,
                                            mlir::MLIRContext &context);

mlir::OwningOpRef<mlir::ModuleOp> readIR(std::unique_ptr<llvm::MemoryBuffer> file,
                                         mlir::MLIRContext &context);

/// Replaces `path` only if `write` succeeds. `-` is standard output.
mlir::LogicalResult
writeAtomically(llvm::StringRef path, mlir::MLIRContext &context,
                llvm::function_ref<mlir::LogicalResult(llvm::raw_ostream &)> write);

/// Embeds the weights, and a checksum.
mlir::LogicalResult writeBytecode(mlir::ModuleOp module, llvm::StringRef path);

/// Puts the weights in `NAME.weights.safetensors`, beside `path`. Where `path` is not a file, that
/// goes in the current folder, and is named after `modelPath`.
mlir::LogicalResult writeText(mlir::ModuleOp module, llvm::StringRef path,
                              llvm::StringRef modelPath);

} // namespace kiln
