#include "passes/targets/cuda/HopperInstructions.h"

#include "passes/targets/common/Number.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kiln::cuda {

static Value toWord(Emitter &emitter, Value wide) {
  return arith::TruncIOp::create(emitter, emitter.getI32Type(), wide);
}

void awaitEarlierKernel(Emitter &emitter) { callIntrinsic(emitter, "nvvm.griddepcontrol.wait"); }

void admitNextKernel(Emitter &emitter) {
  callIntrinsic(emitter, "nvvm.griddepcontrol.launch.dependents");
}

void prefetch(Emitter &emitter, Value memory, Value bytes) {
  Value cacheHint = emitter.integer(0), usesHint = emitter.integer(0, emitter.getI1Type());
  callIntrinsic(
      emitter, "nvvm.cp.async.bulk.prefetch.L2",
      {inSpace(emitter, memory, kGlobalSpace), toWord(emitter, bytes), cacheHint, usesHint});
}

void clusterBarrier(Emitter &emitter, bool publishes) {
  callIntrinsic(emitter, publishes ? "nvvm.barrier.cluster.arrive.aligned"
                                   : "nvvm.barrier.cluster.arrive.relaxed.aligned");
  callIntrinsic(emitter, "nvvm.barrier.cluster.wait.aligned");
}

Value inBlockOfCluster(Emitter &emitter, Value shared, Value rank) {
  return callIntrinsic(emitter, "nvvm.mapa", {shared, toWord(emitter, rank)}, shared.getType());
}

void publishToProducts(Emitter &emitter) {
  callIntrinsic(emitter, "nvvm.fence.proxy.async.shared_cta");
}

Value describeMatrix(Emitter &emitter, Value shared) {
  // Distances count 16 bytes. With a swizzle, that along the depth is not used.
  constexpr int64_t kAlongDepth = int64_t{1} << 16, kBetweenEightRows = int64_t{64} << 32;
  constexpr int64_t kSwizzleOf128Bytes = int64_t{1} << 62, kAddressBits = 0x3ffff;
  Number address(emitter, LLVM::PtrToIntOp::create(emitter, emitter.getI64Type(),
                                                   inSpace(emitter, shared, kSharedSpace)));
  return ((address & kAddressBits) >> 4) |
         Number(emitter, emitter.integer(kAlongDepth | kBetweenEightRows | kSwizzleOf128Bytes));
}

void beginProducts(Emitter &emitter) { callIntrinsic(emitter, "nvvm.wgmma.fence.sync.aligned"); }

/// LLVM has no intrinsic for this.
Emitter::Values startProduct(Emitter &emitter, DType dtype, Value a, Value b, ValueRange sums) {
  size_t count = sums.size();
  auto listOf = [&](function_ref<std::string(size_t)> item) {
    return llvm::join(llvm::map_to_vector(llvm::seq(count), item), ",");
  };
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}, ${3}, ${4}, 1, 1, 1, 0, 0;",
      2 * count, dtype == DType::F16 ? "f16" : "bf16",
      listOf([](size_t i) { return "$" + std::to_string(i); }), count, count + 1);
  std::string constraints = listOf([](size_t) { return "=f"; }) + ",l,l," +
                            listOf([](size_t i) { return std::to_string(i); }) + ",~{memory}";
  Emitter::Values operands{a, b};
  llvm::append_range(operands, sums);
  Type results =
      LLVM::LLVMStructType::getLiteral(emitter.getContext(), llvm::to_vector(sums.getTypes()));
  Value packed = LLVM::InlineAsmOp::create(emitter, results, operands, text, constraints,
                                           /*has_side_effects=*/true, /*is_align_stack=*/false,
                                           LLVM::TailCallKind::None, nullptr, nullptr)
                     .getResult(0);
  return llvm::map_to_vector(llvm::seq<int64_t>(count), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(emitter, packed, i);
  });
}

void commitProducts(Emitter &emitter) {
  callIntrinsic(emitter, "nvvm.wgmma.commit_group.sync.aligned");
}

void waitForProducts(Emitter &emitter, int64_t groupsLeft) {
  callIntrinsic(emitter, "nvvm.wgmma.wait_group.sync.aligned", emitter.integer(groupsLeft));
}

} // namespace kiln::cuda
