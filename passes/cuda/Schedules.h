// How each kind of kernel is written for a GPU.
#pragma once

#include "passes/cuda/Block.h"

namespace kiln::cuda {

/// Writes one launch. Most kernels take a single one.
using Step = std::function<void(Block &)>;
using Steps = llvm::SmallVector<Step, 1>;

/// Stores each element of the result: the kernel's value, or else `source` in the anchor's place.
void emitLoops(Block &block, mlir::Value source = nullptr);
void emitReduce(Block &block, ReduceOp op);
void emitSoftmax(Block &block, SoftmaxOp op);
void emitNormalize(Block &block, NormalizeOp op);
void emitScan(Block &block, ScanOp op);
void emitArgsort(Block &block, ArgsortOp op);
void emitAttention(Block &block, AttentionOp op);
Steps scheduleMatmul(PackedMatmulOp op, const Target &target);
Steps scheduleScatter(ScatterOp op);

/// Whether `emitAttention` can hold the op's heads in a block.
bool fitsAttentionKernel(AttentionOp op);

} // namespace kiln::cuda
