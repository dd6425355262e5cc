// The GPU's own instructions. Pointers are generic, as the emitter's are.
#pragma once

#include "passes/targets/common/Emitter.h"

namespace kiln::cuda {

inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// Adds the dialects that they are in.
void registerInstructions(mlir::DialectRegistry &registry);

/// These two give an `i64`.
mlir::Value threadId(Emitter &emitter);
mlir::Value blockId(Emitter &emitter);

/// Calls an LLVM intrinsic, such as `nvvm.mapa`. Gives null unless it has a `result`.
mlir::Value callIntrinsic(Emitter &emitter, llvm::StringRef name, mlir::ValueRange operands = {},
                          mlir::Type result = {});
mlir::Value inSpace(Emitter &emitter, mlir::Value pointer, unsigned space);

void barrier(Emitter &emitter);
/// A barrier that says whether `condition` holds in any thread.
mlir::Value barrierWithVote(Emitter &emitter, mlir::Value condition);

/// Orders this thread's accesses, and those that a barrier has put before them, for the whole GPU.
void fence(Emitter &emitter);
/// Gives an `i32` in global memory, and atomically adds 1 to it, or makes it 0 if it was `last`.
mlir::Value countUpTo(Emitter &emitter, mlir::Value counter, mlir::Value last);

/// `exp` of an `f32`, to a relative error of 1e-5. Subnormal results are 0.
mlir::Value quickExp(Emitter &emitter, mlir::Value x);
/// Rounds two `f32` to a half `dtype`, as one register for `multiplyFragments`.
mlir::Value packHalves(Emitter &emitter, DType dtype, mlir::ValueRange pair);

/// The scalar `value` of the lane whose number differs from this one's by the bits of `distance`.
mlir::Value shuffleXor(Emitter &emitter, mlir::Value value, int64_t distance);

/// Starts to copy 4, 8 or 16 bytes from global to shared memory. Unless `isInside`, they are
/// zeros, and `from` is not read.
void copyAsync(Emitter &emitter, mlir::Value to, mlir::Value from, int64_t bytes,
               mlir::Value isInside);
/// Makes a group of the copies that this thread has started since the last.
void commitCopies(Emitter &emitter);
void waitForCopies(Emitter &emitter, int64_t groupsLeft);

/// Four matrices of 8 rows of 16 bytes, as a register each. Lane `8 * m + r` gives row `r` of
/// matrix `m`.
Emitter::Values loadMatrices(Emitter &emitter, mlir::Value row, bool transposed);

/// Rounds a register of `f32` for `multiplyFragments`.
mlir::Value roundToTF32(Emitter &emitter, mlir::Value bits);

/// `sums + a * b` for 16 rows, 8 columns and a depth of 32 bytes, on the tensor cores. They take
/// four, two and four registers. Only bytes may differ in their dtypes.
Emitter::Values multiplyFragments(Emitter &emitter, DType ofA, DType ofB, mlir::ValueRange a,
                                  mlir::ValueRange b, mlir::ValueRange sums);

} // namespace kiln::cuda
