// A table for each instruction set. A tile's sums, a row of its panel and one element of the left
// operand must fit the vector registers, with one more where a multiply and an add are apart. No
// tile has over 8 rows, since each row's address takes a general register.
//
// Rates are the peak, less a fifth of a multiply-add for each load. The panel's loads come from
// further away than the rows', and count double. For bytes and halves, 6x64 has measured a
// little better than that gives. AVX-512's 8x16 has a load for each product, and measures far
// worse.

#include "passes/targets/cpu/x86/Microkernels.h"

#include "passes/targets/cpu/Tables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln::cpu::x86 {
namespace {

using enum DType;

int64_t bitsOf(Value sums) { return 32 * Emitter::widthOf(sums); }

/// `pmaddubsw` would take bytes as they are, but saturates at 16 bits. This is exact.
Value pmaddwd(Emitter &emitter, Value left, Value right, Value sums) {
  StringRef name = bitsOf(sums) == 128   ? "sse2.pmadd.wd"
                   : bitsOf(sums) == 256 ? "avx2.pmadd.wd"
                                         : "avx512.pmaddw.d.512";
  Value words = Number(emitter, right).convert<arith::ExtSIOp>(emitter.getI16Type());
  return addInOrder(emitter, sums,
                    intrinsic(emitter, "x86." + name, sums.getType(), {left, words}));
}

Value vpdpbusd(Emitter &emitter, Value left, Value right, Value sums) {
  return intrinsic(emitter, "x86.avx512.vpdpbusd." + Twine(bitsOf(sums)), sums.getType(),
                   {sums, left, right});
}

Value vdpbf16ps(Emitter &emitter, Value left, Value right, Value sums) {
  Type half = emitter.getBF16Type();
  return intrinsic(emitter, "x86.avx512bf16.dpbf16ps.512", sums.getType(),
                   {sums, emitter.reinterpret(left, half), emitter.reinterpret(right, half)});
}

constexpr Product kFloats{F32, F32, F32, 1, multiplyAdd};
constexpr Product kWords{I16, I8, I32, 2, pmaddwd};
constexpr Product kBytes{U8, I8, I32, 4, vpdpbusd};
constexpr Product kHalves{BF16, BF16, F32, 2, vdpbf16ps};

} // namespace

// Columns: product; rows, columns and depth of the tile; lanes; rate; further feature.

llvm::ArrayRef<Microkernel> sse2Microkernels() {
  static const Table table = withOtherDTypes({
      {kFloats, 3, 12, 1, 4, 3.30, ""},
      {kFloats, 6, 8, 1, 4, 3.41, ""},
      {kFloats, 8, 4, 1, 4, 3.19, ""},
      {kWords, 5, 8, 1, 4, 6.78, ""},
      {kWords, 8, 4, 1, 4, 6.38, ""},
  });
  return table;
}

llvm::ArrayRef<Microkernel> avxMicrokernels() {
  static const Table table = withOtherDTypes({
      {kFloats, 4, 24, 1, 8, 13.598, "fma"},
      {kFloats, 6, 16, 1, 8, 13.636, ""},
      {kFloats, 8, 8, 1, 8, 12.749, ""},
      {kFloats, 8, 1, 8, 8, 9.0, ""},
      {kWords, 5, 8, 1, 4, 6.78, ""},
      {kWords, 6, 16, 1, 8, 27.27, "avx2"},
      {kWords, 8, 8, 1, 8, 25.50, "avx2"},
      {kBytes, 6, 16, 1, 8, 54.54, "avxvnni"},
      {kBytes, 8, 8, 1, 8, 51.00, "avxvnni"},
  });
  return table;
}

llvm::ArrayRef<Microkernel> avx512Microkernels() {
  static const Table table = withOtherDTypes({
      {kFloats, 6, 64, 1, 16, 28.487, ""},
      {kFloats, 8, 48, 1, 16, 28.529, ""},
      {kFloats, 8, 32, 1, 16, 27.706, ""},
      {kFloats, 8, 16, 1, 16, 21.0, ""},
      {kFloats, 8, 1, 16, 16, 18.0, ""},
      {kWords, 6, 64, 1, 16, 37.98, "avx512bw"},
      {kWords, 8, 48, 1, 16, 38.04, "avx512bw"},
      {kWords, 8, 32, 1, 16, 36.94, "avx512bw"},
      {kWords, 8, 16, 1, 16, 34.00, "avx512bw"},
      {kBytes, 6, 64, 1, 16, 114.5, "avx512vnni"},
      {kBytes, 8, 48, 1, 16, 114.12, "avx512vnni"},
      {kBytes, 8, 32, 1, 16, 110.82, "avx512vnni"},
      {kBytes, 8, 16, 1, 16, 84.0, "avx512vnni"},
      {kHalves, 6, 64, 1, 16, 57.25, "avx512bf16"},
      {kHalves, 8, 48, 1, 16, 57.06, "avx512bf16"},
      {kHalves, 8, 32, 1, 16, 55.41, "avx512bf16"},
      {kHalves, 8, 16, 1, 16, 51.00, "avx512bf16"},
  });
  return table;
}

} // namespace kiln::cpu::x86
