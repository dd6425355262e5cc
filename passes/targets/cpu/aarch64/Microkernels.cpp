// NEON's table. A tile's sums, a row of its panel and a register for each row of the left operand
// must fit the 32 vector registers. Such a register serves four steps, since a product can take any
// lane of it. Broadcasting an element would take a turn of the units that multiply.
//
// No Arm CPU has timed these. Rates are the peak of a core with four vector units, less a fifth of
// a multiply-add for each load, and less the instructions that pair rows for a square.

#include "passes/targets/cpu/aarch64/Microkernels.h"

#include "passes/targets/cpu/Tables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln::cpu::aarch64 {
namespace {

using enum DType;

Value accumulate(Emitter &emitter, StringRef name, Value sums, Value left, Value right) {
  return intrinsic(emitter, "aarch64.neon." + name, sums.getType(), {sums, left, right});
}

Value smlal(Emitter &emitter, Value left, Value right, Value sums) {
  Value words = Number(emitter, right).convert<arith::ExtSIOp>(emitter.getI16Type());
  return addInOrder(emitter, sums,
                    intrinsic(emitter, "aarch64.neon.smull", sums.getType(), {words, left}));
}

/// `fmla` on halves would be twice as fast, but would round every sum to 11 bits.
Value fmlal(Emitter &emitter, Value left, Value right, Value sums) {
  // It reads the low half of each register.
  auto filled = [&](Value bits, function_ref<int64_t(int64_t)> source) {
    Value halves = emitter.reinterpret(bits, emitter.getF16Type());
    return emitter.shuffle(halves, halves, 8, source);
  };
  return accumulate(emitter, "fmlal", sums,
                    filled(right, [](int64_t lane) { return lane < 4 ? lane : -1; }),
                    filled(left, [](int64_t) { return 0; }));
}

Value sdot(Emitter &emitter, Value left, Value right, Value sums) {
  return accumulate(emitter, "sdot", sums, right, left);
}

Value usdot(Emitter &emitter, Value left, Value right, Value sums) {
  return accumulate(emitter, "usdot", sums, left, right);
}

Value smmla(Emitter &emitter, Value left, Value right, Value sums) {
  return accumulate(emitter, "smmla", sums, left, right);
}

Value usmmla(Emitter &emitter, Value left, Value right, Value sums) {
  return accumulate(emitter, "usmmla", sums, left, right);
}

Value bfdot(Emitter &emitter, Value left, Value right, Value sums) {
  Type half = emitter.getBF16Type();
  return accumulate(emitter, "bfdot", sums, emitter.reinterpret(right, half),
                    emitter.reinterpret(left, half));
}

/// LLVM picks a pair only from a register that it knows to hold `bf16`.
Value pairsAsLanes(Emitter &emitter, Value stored) {
  Value halves = emitter.reinterpret(stored, emitter.getBF16Type());
  return emitter.reinterpret(intrinsic(emitter, "arithmetic.fence", halves.getType(), halves),
                             emitter.getF32Type());
}

Value bfmmla(Emitter &emitter, Value left, Value right, Value sums) {
  Type half = emitter.getBF16Type();
  return accumulate(emitter, "bfmmla", sums, emitter.reinterpret(left, half),
                    emitter.reinterpret(right, half));
}

constexpr bool kByLane = true;
constexpr Product kFloats{F32, F32, F32, 1, multiplyAdd, kByLane};
constexpr Product kWords{I16, I8, I32, 1, smlal, kByLane};
constexpr Product kHalves{F16, F16, F32, 1, fmlal, kByLane};
constexpr Product kSignedBytes{I8, I8, I32, 4, sdot, kByLane};
constexpr Product kBytes{U8, I8, I32, 4, usdot, kByLane};
constexpr Product kPairs{BF16, BF16, F32, 2, bfdot, kByLane, 1, pairsAsLanes};
constexpr Product kSignedByteSquares{I8, I8, I32, 8, smmla, kByLane, 2};
constexpr Product kByteSquares{U8, I8, I32, 8, usmmla, kByLane, 2};
constexpr Product kPairSquares{BF16, BF16, F32, 4, bfmmla, kByLane, 2};

} // namespace

// Columns: product; rows, columns and depth of the tile; lanes; rate; further feature.

llvm::ArrayRef<Microkernel> neonMicrokernels() {
  static const Table table = withOtherDTypes({
      {kFloats, 5, 16, 1, 4, 14.6, ""},
      {kFloats, 7, 12, 1, 4, 14.7, ""},
      {kFloats, 8, 8, 1, 4, 14.5, ""},
      {kWords, 5, 16, 1, 4, 7.3, ""},
      {kWords, 8, 8, 1, 4, 7.2, ""},
      {kHalves, 5, 16, 1, 4, 14.9, "fp16fml"},
      {kHalves, 8, 8, 1, 4, 14.8, "fp16fml"},
      {kSignedBytes, 5, 16, 1, 4, 58.4, "dotprod"},
      {kSignedBytes, 8, 8, 1, 4, 58.0, "dotprod"},
      {kBytes, 5, 16, 1, 4, 58.4, "i8mm"},
      {kBytes, 8, 8, 1, 4, 58.0, "i8mm"},
      {kSignedByteSquares, 6, 16, 1, 4, 102.0, "i8mm"},
      {kByteSquares, 6, 16, 1, 4, 102.0, "i8mm"},
      {kPairs, 5, 16, 1, 4, 29.2, "bf16"},
      {kPairs, 8, 8, 1, 4, 29.0, "bf16"},
      {kPairSquares, 6, 16, 1, 4, 51.0, "bf16"},
  });
  return table;
}

} // namespace kiln::cpu::aarch64
