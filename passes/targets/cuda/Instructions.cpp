#include "passes/targets/cuda/Instructions.h"

#include "passes/targets/common/Number.h"
#include "passes/targets/cuda/Dialect.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

Value word(Emitter &emitter, int64_t value) { return emitter.integer(value, emitter.getI32Type()); }

Value inSpace(Emitter &emitter, Value pointer, unsigned space) {
  return LLVM::AddrSpaceCastOp::create(emitter, emitter.getType<LLVM::LLVMPointerType>(space),
                                       pointer);
}

Type fourOf(Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(), SmallVector<Type>(4, type));
}

Emitter::Values unpackFour(Emitter &emitter, Value packed) {
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(emitter, packed, i);
  });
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

void barrier(Emitter &emitter) { gpu::BarrierOp::create(emitter); }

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

Emitter::Values multiplyFragments(Emitter &emitter, DType dtype, ValueRange a, ValueRange b,
                                  ValueRange sums) {
  auto typed = [&](ValueRange registers) {
    return llvm::map_to_vector(registers, [&](Value bits) -> Value {
      Type pair = Emitter::withLanes(emitter.getF16Type(), 2);
      return dtype == DType::F16 ? LLVM::BitcastOp::create(emitter, pair, bits) : bits;
    });
  };
  NVVM::MMATypes format = dtype == DType::F16    ? NVVM::MMATypes::f16
                          : dtype == DType::BF16 ? NVVM::MMATypes::bf16
                                                 : NVVM::MMATypes::tf32;
  Value packed = NVVM::MmaOp::create(emitter, fourOf(emitter.getF32Type()), typed(a), typed(b),
                                     sums, {16, 8, 2 * kVectorBytes / byteWidth(dtype)},
                                     std::nullopt, std::nullopt, std::array{format, format},
                                     std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return unpackFour(emitter, packed);
}

} // namespace kiln::cuda
