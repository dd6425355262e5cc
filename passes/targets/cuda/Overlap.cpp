#include "passes/targets/cuda/Overlap.h"

#include "passes/graph/Views.h"
#include "passes/targets/cuda/HopperInstructions.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// Little may be read of a large table. A matmul reads all its weights, but the cache must hold
/// them.
constexpr int64_t kMostOfAnyWeight = 64 << 10, kMostOfMatmulWeights = 16 << 20;
constexpr int64_t kPrefetchBytes = 8 << 10;

/// `owner` is the block, or its follower.
void prefetchWeight(ThreadBlock &block, const ThreadBlock &owner, BlockArgument weight) {
  auto matmul = dyn_cast_if_present<exec::RowMatmulOp>(owner.kernel.anchor);
  bool isMultiplied = matmul && skipViews(matmul.storedRhs().get()) == weight;
  int64_t bytes = llvm::alignDown(bytesOf(weight.getType()).constantTerm(), kVectorBytes);
  if (bytes > (isMultiplied ? kMostOfMatmulWeights : kMostOfAnyWeight))
    return;
  Emitter &emitter = block.emitter;
  Size number = emitter.define(blockId(emitter), INT32_MAX);
  // Later blocks may start only when these have ended.
  Size blocks = max(min(block.count, block.target.multiprocessors()), 1);
  emitter.when(less(number, blocks), [&] {
    emitter.loop(ceilDiv(ceilDiv(Size(bytes), kPrefetchBytes) - number, blocks), [&](auto &&turn) {
      Size start = (turn * blocks + number) * kPrefetchBytes;
      prefetch(emitter, emitter.advance(owner.memoryOf(weight), start),
               emitter.evaluate(min(bytes - start, kPrefetchBytes)));
    });
  });
}

} // namespace

DenseSet<Value> findWeightArguments(ModuleOp module) {
  SymbolTable symbols(module);
  DenseSet<Value> weights, others;
  module.walk([&](exec::DispatchOp dispatch) {
    auto kernel = symbols.lookup<exec::KernelOp>(dispatch.getKernel());
    for (auto [argument, input] : llvm::zip(kernel.getArguments(), dispatch.getInputs()))
      (skipViews(input).getDefiningOp<ReadOp>() ? weights : others).insert(argument);
  });
  llvm::set_subtract(weights, others);
  return weights;
}

void emitOverlap(ThreadBlock &block) {
  Emitter &emitter = block.emitter;
  emitter.when(equal(emitter.define(threadId(emitter), block.threads), 0), [&] {
    for (const ThreadBlock *owner = &block; owner; owner = owner->follower)
      for (BlockArgument argument : exec::KernelOp(owner->kernel.op).getArguments())
        if (block.readsOnlyWeights(argument))
          prefetchWeight(block, *owner, argument);
  });
  if (!block.hasAwaitedInputs)
    block.awaitInputs();
}

} // namespace kiln::cuda
