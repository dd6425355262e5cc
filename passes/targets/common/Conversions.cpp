// The part of `Arithmetic` that changes an element's dtype or form.

#include "passes/targets/common/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace mlir;
using namespace mlir::arith;

namespace kiln {
namespace {

constexpr int64_t kFloatInfinity = 0x7f800000;
constexpr int64_t kHalfInfinity = 0x7c00;
/// The difference between the exponent biases of `f32` and `f16`, in an `f32`'s exponent field.
constexpr int64_t kBiasGap = (127 - 15) << 23;

/// `half` holds the 16 bits in an `i32`.
Number decodeF16(const Number &half) {
  Number shifted = (half & 0x7fff) << 13;
  Number finite = (shifted.asFloat32() * 0x1p112).bits();
  Number magnitude = ((half & 0x7fff) < kHalfInfinity).select(finite, shifted | kFloatInfinity);
  return (magnitude | ((half & 0x8000) << 16)).asFloat32();
}

/// Rounds to nearest even when the low `dropped` bits are shifted out.
Number shiftRounded(const Number &bits, int dropped) {
  return (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped;
}

Number encodeF16(const Number &x) {
  Number magnitude = x.abs();
  // Adding 0.5 aligns a small number's digits with the subnormal halves.
  Number subnormal = (magnitude + 0.5).bits() - x.like(0.5).bits();
  Number normal = shiftRounded(magnitude.bits() - kBiasGap, 13);
  Number finite = (magnitude < 0x1p-14).select(subnormal, normal);
  Number special = x.isNan().select(normal.like(0x7e00), normal.like(kHalfInfinity));
  return (magnitude < 0x1p16).select(finite, special) | ((x.bits() >> 16) & 0x8000);
}

Number encodeBF16(const Number &x) {
  Number rounded = shiftRounded(x.bits(), 16);
  return x.isNan().select(rounded.like(0x7fc0), rounded);
}

} // namespace

Type Arithmetic::registerType(DType dtype) const {
  return toType(dtype == DType::U8 ? DType::I8 : widened(dtype), emitter.getContext());
}

Type Arithmetic::memoryType(DType dtype) const {
  if (isFloat(dtype) && !isHalf(dtype))
    return registerType(dtype);
  return emitter.getIntegerType(8 * byteWidth(dtype));
}

Value Arithmetic::widenHalf(const Number &bits, DType dtype) {
  if (dtype == DType::F16 && convertsF16)
    return bits.convert<BitcastOp>(emitter.getF16Type()).convert<ExtFOp>(emitter.getF32Type());
  Number wide = bits.convert<ExtUIOp>(emitter.getI32Type());
  return dtype == DType::F16 ? decodeF16(wide) : (wide << 16).asFloat32();
}

Value Arithmetic::fromMemory(Value stored, DType dtype) {
  if (!isHalf(dtype))
    return dtype == DType::Bool ? Value(!number(stored).equals(0)) : stored;
  Value wide = widenHalf(number(stored), dtype);
  halfBits[{wide, dtype}] = stored;
  return wide;
}

Value Arithmetic::toMemory(Value value, DType dtype) {
  if (Value bits = halfBits.lookup({value, dtype}))
    return bits;
  Number x = number(value);
  if (dtype == DType::Bool)
    return x.convert<ExtUIOp>(emitter.getI8Type());
  if ((dtype == DType::F16 && convertsF16) || (dtype == DType::BF16 && roundsToBF16))
    return x.convert<TruncFOp>(toType(dtype, emitter.getContext())).bits();
  if (!isHalf(dtype))
    return value;
  return (dtype == DType::F16 ? encodeF16(x) : encodeBF16(x))
      .convert<TruncIOp>(emitter.getI16Type());
}

Value Arithmetic::load(DType dtype, Value base, const Size &offset, const Lanes &lanes) {
  return fromMemory(emitter.load(memoryType(dtype), base, offset, lanes), dtype);
}

void Arithmetic::store(DType dtype, Value value, Value base, const Size &offset,
                       const Lanes &lanes) {
  emitter.store(toMemory(value, dtype), base, offset, lanes);
}

Value Arithmetic::round(Value value, DType dtype) {
  return isHalf(dtype) ? fromMemory(toMemory(value, dtype), dtype) : value;
}

Value Arithmetic::constant(TypedAttr value, DType dtype) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return emitter.real(real.getValueAsDouble(), registerType(dtype));
  return emitter.integer(cast<IntegerAttr>(value).getValue().getSExtValue(), registerType(dtype));
}

Value Arithmetic::floatToInteger(const Number &value, DType to) {
  // Out of range, C++ leaves the result open. This is what PyTorch's own builds give.
  int bits = to == DType::I64 ? 64 : 32;
  double limit = std::ldexp(1, bits - 1);
  Number exact = value.convert<FPToSIOp>(emitter.getIntegerType(bits));
  Number result = (value.abs() < limit).select(exact, exact.like(-limit));
  return byteWidth(to) < 4 ? result.convert<TruncIOp>(registerType(to)) : result;
}

Value Arithmetic::convert(Value value, DType from, DType to) {
  Number x = number(value);
  Type type = registerType(to);
  if (from == to)
    return value;
  if (to == DType::Bool)
    return !x.equals(0);
  if (isFloat(from) && !isFloat(to))
    return floatToInteger(x, to);
  if (!isFloat(from) && isFloat(to))
    return round(isUnsigned(from) ? x.convert<UIToFPOp>(type) : x.convert<SIToFPOp>(type), to);

  unsigned fromBits = registerType(from).getIntOrFloatBitWidth();
  unsigned toBits = type.getIntOrFloatBitWidth();
  if (fromBits > toBits)
    x = isFloat(to) ? x.convert<TruncFOp>(type) : x.convert<TruncIOp>(type);
  else if (fromBits < toBits && isFloat(to))
    x = x.convert<ExtFOp>(type);
  else if (fromBits < toBits)
    x = isUnsigned(from) ? x.convert<ExtUIOp>(type) : x.convert<ExtSIOp>(type);
  return round(x, to);
}

Value Arithmetic::saturate(Value value, Value zero, DType dtype) {
  // Adding the shifter rounds to an integer and leaves it in the low bits.
  constexpr double kShifter = 0x1.8p23;
  double least = kShifter + (isUnsigned(dtype) ? 0 : INT8_MIN), most = least + UINT8_MAX;
  Number offset = number(convert(zero, dtype, DType::F32));
  // LLVM drops a subtraction of 0, but must keep an addition.
  Number shifted = (number(value) + kShifter) - (offset.like(0) - offset);
  Number raised = (shifted > least).select(shifted, shifted.like(least));
  return (raised < most)
      .select(raised, raised.like(most))
      .bits()
      .convert<TruncIOp>(emitter.getI8Type());
}

Value Arithmetic::overflows(Value value, Value converted, DType from, DType to) {
  Number x = number(value);
  if (isFloat(to)) {
    Number infinite = number(converted).abs().equals(INFINITY);
    return isFloat(from) ? infinite & (x.abs() < INFINITY) : infinite;
  }
  Number back = number(convert(converted, to, from));
  return isFloat(from) ? !((back - x).abs() < 1) : !back.equals(x);
}

} // namespace kiln
