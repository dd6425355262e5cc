// The contract between the simulator and GPU kernels that were compiled for this CPU. Artifacts
// outlive releases, so nothing here changes meaning, and `Instruction` only grows at its end.
#pragma once

#include <cstdint>

namespace kiln::simulator {

/// An NVVM intrinsic. Its arguments lie packed in `Thread::operands`, and its results replace them.
enum class Instruction : int32_t {
  /// `llvm.assume` of `dereferenceable`: a pointer, and the size of the tensor at it.
  Bound,
  /// `bar.sync 0`.
  Barrier,
  /// `shfl.sync.bfly.b32`.
  Shuffle,
  /// `cp.async`. The variant is the size, and the last argument the size of the source.
  CopyAsync,
  CommitCopies,
  WaitForCopies,
  /// `ldmatrix.m8n8.b16`. The variant is the number of matrices.
  LoadMatrices,
  LoadMatricesTransposed,
  /// `mma.sync.row.col` with `f32` sums: `m16n8k16` of halves, and `m16n8k8` of `tf32`.
  MultiplyF16,
  MultiplyBF16,
  MultiplyTF32,
  /// `cvt.rna.tf32.f32`.
  RoundToTF32,
  /// `bar.red.or`. Its condition and its result are a byte.
  BarrierWithVote,
  /// `griddepcontrol.wait`.
  AwaitEarlierKernel,
  /// `cp.async.bulk.prefetch.L2`.
  Prefetch,
  /// `barrier.cluster.arrive`. The variant is 1 unless it is `relaxed`.
  ArriveInCluster,
  /// `barrier.cluster.wait`. The variant is the number of blocks in a cluster.
  WaitForCluster,
  /// `mapa`.
  MapToBlock,
  /// `fence.proxy.async`.
  PublishToProducts,
  /// `wgmma.fence`, `wgmma.commit_group` and `wgmma.wait_group`.
  BeginProducts,
  CommitProducts,
  WaitForProducts,
  /// Eight columns of a `wgmma.mma_async`, from eight times the variant on: both descriptors, and
  /// four sums.
  ProductF16,
  ProductBF16,
  /// `mma.sync.m16n8k32` of bytes, whose sums wrap. The variant has 1 if `a` is signed, and 2 if
  /// `b` is.
  MultiplyBytes,
  /// `fence.acq_rel.gpu`.
  Fence,
  /// Comes before an `atom.inc`, by which blocks learn of each other's writes.
  Count,
};

enum class Access : int32_t { Read, Write };

/// A kernel's pointers are not the host's: each names the parameter that it came from.
using Pointer = uint64_t;

struct Thread {
  /// Checks an access, and gives the host's address for it. A failed check does not return.
  void *(*translate)(Thread *, Pointer, int32_t bytes, int32_t alignment, Access);
  /// `site` tells one place in the kernel from another.
  void (*execute)(Thread *, Instruction, int32_t variant, int32_t site);
  Pointer sharedMemory;
  int32_t threadId, blockId;
  uint32_t operands[12];
};

/// The letters of a signature.
inline constexpr char kInteger = 'i', kReadOnlyPointer = 'r', kPointer = 'w';

/// What a module exports under the name of a kernel.
struct Kernel {
  void (*run)(Thread *, const uint64_t *parameters);
  /// A letter for each parameter.
  const char *signature;
  /// The size of block that it was compiled for.
  int64_t threads;
};

} // namespace kiln::simulator
