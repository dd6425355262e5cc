#include "passes/targets/cuda/Instructions.h"

#include "passes/targets/common/Number.h"
#include "passes/targets/cuda/Dialect.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <numbers>

using namespace mlir;

namespace kiln::cuda {
namespace {

Value word(Emitter &emitter, int64_t value) { return emitter.integer(value, emitter.getI32Type()); }

Type fourOf(Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(), SmallVector<Type>(4, type));
}

Emitter::Values unpackFour(Emitter &emitter, Value packed) {
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(emitter, packed, i);
  });
}

NVVM::MMATypes formatOf(DType dtype) {
  switch (dtype) {
  case DType::F16:
    return NVVM::MMATypes::f16;
  case DType::BF16:
    return NVVM::MMATypes::bf16;
  case DType::I8:
    return NVVM::MMATypes::s8;
  case DType::U8:
    return NVVM::MMATypes::u8;
  default:
    return NVVM::MMATypes::tf32;
  }
}

template <typename Op>
Value readId(Emitter &emitter) {
  return arith::IndexCastUIOp::create(emitter, emitter.getI64Type(),
                                      Op::create(emitter, gpu::Dimension::x));
}

} // namespace

void registerInstructions(DialectRegistry &registry) {
  registry.insert<gpu::GPUDialect, NVVM::NVVMDialect>();
}

Value threadId(Emitter &emitter) { return readId<gpu::ThreadIdOp>(emitter); }
Value blockId(Emitter &emitter) { return readId<gpu::BlockIdOp>(emitter); }

Value callIntrinsic(Emitter &emitter, StringRef name, ValueRange operands, Type result) {
  StringAttr symbol = emitter.getStringAttr("llvm." + name);
  if (result)
    return LLVM::CallIntrinsicOp::create(emitter, result, symbol, operands).getResult(0);
  LLVM::CallIntrinsicOp::create(emitter, symbol, operands);
  return nullptr;
}

Value inSpace(Emitter &emitter, Value pointer, unsigned space) {
  return LLVM::AddrSpaceCastOp::create(emitter, emitter.getType<LLVM::LLVMPointerType>(space),
                                       pointer);
}

void barrier(Emitter &emitter) { gpu::BarrierOp::create(emitter); }

Value barrierWithVote(Emitter &emitter, Value condition) {
  return callIntrinsic(emitter, "nvvm.barrier.cta.red.or.aligned.all",
                       {word(emitter, 0), condition}, condition.getType());
}

void fence(Emitter &emitter) {
  LLVM::FenceOp::create(emitter, LLVM::AtomicOrdering::acq_rel, "device");
}

Value countUpTo(Emitter &emitter, Value counter, Value last) {
  return LLVM::AtomicRMWOp::create(emitter, LLVM::AtomicBinOp::uinc_wrap,
                                   inSpace(emitter, counter, kGlobalSpace), last,
                                   LLVM::AtomicOrdering::monotonic);
}

Value quickExp(Emitter &emitter, Value x) {
  Value power = Number(emitter, x) * std::numbers::log2e;
  return callIntrinsic(emitter, "nvvm.ex2.approx.ftz", power, x.getType());
}

Value packHalves(Emitter &emitter, DType dtype, ValueRange pair) {
  Number both(emitter, vector::FromElementsOp::create(
                           emitter, Emitter::withLanes(emitter.getF32Type(), 2), pair));
  Type half = dtype == DType::F16 ? emitter.getF16Type() : emitter.getBF16Type();
  return LLVM::BitcastOp::create(emitter, emitter.getI32Type(),
                                 both.convert<arith::TruncFOp>(half));
}

Value shuffleXor(Emitter &emitter, Value value, int64_t distance) {
  Number x(emitter, value);
  Type type = value.getType();
  Type i32 = emitter.getI32Type();
  auto shuffled = [&](Value part) { return Number(emitter, shuffleXor(emitter, part, distance)); };
  if (x.isFloat())
    return shuffled(x.bits()).convert<arith::BitcastOp>(type);
  if (type.getIntOrFloatBitWidth() < 32)
    return shuffled(x.convert<arith::ExtUIOp>(i32)).convert<arith::TruncIOp>(type);
  if (type.getIntOrFloatBitWidth() == 64) {
    auto half = [&](const Number &bits) {
      return shuffled(bits.convert<arith::TruncIOp>(i32)).convert<arith::ExtUIOp>(type);
    };
    Number low = half(x);
    return low | (half(x >> 32) << 32);
  }
  return NVVM::ShflOp::create(emitter, type, word(emitter, -1), value, word(emitter, distance),
                              word(emitter, kWarpSize - 1), NVVM::ShflKind::bfly, nullptr);
}

void copyAsync(Emitter &emitter, Value to, Value from, int64_t bytes, Value isInside) {
  // Only the widest copies can bypass the first-level cache.
  auto cache =
      bytes == kVectorBytes ? NVVM::LoadCacheModifierKind::CG : NVVM::LoadCacheModifierKind::CA;
  NVVM::CpAsyncOp::create(emitter, inSpace(emitter, to, kSharedSpace),
                          inSpace(emitter, from, kGlobalSpace), bytes, cache,
                          emitter.choose(isInside, word(emitter, bytes), word(emitter, 0)));
}

void commitCopies(Emitter &emitter) { NVVM::CpAsyncCommitGroupOp::create(emitter); }

void waitForCopies(Emitter &emitter, int64_t groupsLeft) {
  NVVM::CpAsyncWaitGroupOp::create(emitter, groupsLeft);
}

Emitter::Values loadMatrices(Emitter &emitter, Value row, bool transposed) {
  Value packed = NVVM::LdMatrixOp::create(
      emitter, fourOf(emitter.getI32Type()), inSpace(emitter, row, kSharedSpace), 4,
      transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(emitter.getContext(), 8, 8), NVVM::LdStMatrixEltType::B16);
  return unpackFour(emitter, packed);
}

Value roundToTF32(Emitter &emitter, Value bits) {
  return NVVM::ConvertFloatToTF32Op::create(
      emitter, emitter.getI32Type(), Number(emitter, bits).asFloat32(), NVVM::FPRoundingMode::RNA);
}

Emitter::Values multiplyFragments(Emitter &emitter, DType ofA, DType ofB, ValueRange a,
                                  ValueRange b, ValueRange sums) {
  auto typed = [&](ValueRange registers) {
    return llvm::map_to_vector(registers, [&](Value bits) -> Value {
      Type pair = Emitter::withLanes(emitter.getF16Type(), 2);
      return ofA == DType::F16 ? LLVM::BitcastOp::create(emitter, pair, bits) : bits;
    });
  };
  auto overflow = isByte(ofA) ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt;
  Value packed = NVVM::MmaOp::create(emitter, fourOf(sums.front().getType()), typed(a), typed(b),
                                     sums, {16, 8, 2 * kVectorBytes / byteWidth(ofA)}, std::nullopt,
                                     overflow, std::array{formatOf(ofA), formatOf(ofB)},
                                     std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return unpackFour(emitter, packed);
}

} // namespace kiln::cuda
