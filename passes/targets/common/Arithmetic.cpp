// The elementwise functions. Conversions.cpp has the rest of `Arithmetic`.

#include "passes/targets/common/Arithmetic.h"

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Approximations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::arith;

namespace kiln {

Value Arithmetic::apply(Function function, DType dtype, ValueRange operands) {
  Number a = number(operands.front());
  Number b = number(operands.back());
  if (function == Function::Select)
    return emitter.choose(operands[0], operands[1], operands[2]);
  if (function == Function::Eq || function == Function::Ne)
    return function == Function::Eq ? a.equals(b) : !a.equals(b);
  if (isFloat(dtype)) {
    Value result = applyToFloats(function, dtype, operands);
    bool isExact =
        rulesOf(function).givesBool || function == Function::Min || function == Function::Max;
    return isExact ? result : round(result, dtype);
  }
  if (!isUnsigned(dtype))
    return applyToIntegers(function, dtype, operands);

  if (function == Function::Not || function == Function::And || function == Function::Or)
    return applyToIntegers(function, dtype, operands);
  // A wider signed type holds every unsigned value, so one set of rules serves.
  auto wide = llvm::map_to_vector(operands, [&](Value x) { return convert(x, dtype, DType::I16); });
  Value result = applyToIntegers(function, DType::I16, wide);
  return rulesOf(function).givesBool ? result : convert(result, DType::I16, dtype);
}

Value Arithmetic::applyToFloats(Function function, DType dtype, ValueRange operands) {
  Number a = number(operands.front());
  Number b = number(operands.back());
  bool single = dtype != DType::F64;
  switch (function) {
  case Function::Neg:
    return -a;
  case Function::Abs:
    return a.abs();
  case Function::Floor:
    return a.apply<math::FloorOp>();
  case Function::Ceil:
    return a.apply<math::CeilOp>();
  case Function::Round:
    return a.apply<math::RoundEvenOp>();
  case Function::Trunc:
    return a.apply<math::TruncOp>();
  case Function::Sqrt:
    return a.apply<math::SqrtOp>();
  case Function::Exp:
    return single ? approximateExp(a) : callLibrary(function, dtype, operands);
  case Function::Log:
    return single ? approximateLog(a, std::numbers::e) : callLibrary(function, dtype, operands);
  case Function::Log2:
    return single ? approximateLog(a, 2) : callLibrary(function, dtype, operands);
  case Function::Log10:
    return single ? approximateLog(a, 10) : callLibrary(function, dtype, operands);
  case Function::Hypot: {
    if (!single)
      return callLibrary(function, dtype, operands);
    // In `f64` the squares can neither overflow nor vanish.
    Number x = number(convert(a, DType::F32, DType::F64));
    Number y = number(convert(b, DType::F32, DType::F64));
    Value root = convert((x * x + y * y).apply<math::SqrtOp>(), DType::F64, DType::F32);
    return (a.abs().equals(INFINITY) | b.abs().equals(INFINITY))
        .select(a.like(INFINITY), number(root));
  }
  case Function::Erf:
    return single ? approximateErf(a) : callLibrary(function, dtype, operands);
  case Function::Tanh:
    return single ? approximateTanh(a) : callLibrary(function, dtype, operands);
  case Function::Sigmoid:
    if (dtype != DType::F64)
      return approximateSigmoid(a);
    return a.like(1) / (number(applyToFloats(Function::Exp, dtype, Value(-a))) + 1);
  case Function::Log1p: {
    if (!single)
      return callLibrary(function, dtype, operands);
    // The logarithm of the rounded sum, and its slope times what the rounding lost.
    Number sum = a + 1;
    Number lost = ((sum > 0) & (sum < INFINITY)).select((a - (sum - 1)) / sum, a.like(0));
    return sum.equals(1).select(a, number(applyToFloats(Function::Log, dtype, Value(sum))) + lost);
  }
  case Function::Add:
    return a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    return a * b;
  case Function::Div:
    return a / b;
  case Function::Min:
    return ((b < a) | b.isNan()).select(b, a);
  case Function::Max:
    return ((a < b) | b.isNan()).select(b, a);
  case Function::Copysign:
    return a.apply<math::CopySignOp>(b);
  case Function::Lt:
    return a < b;
  case Function::Le:
    return a <= b;
  case Function::Nextafter:
    return isHalf(dtype) ? nextHalf(a, b, dtype) : callLibrary(function, dtype, operands);
  default:
    return callLibrary(function, dtype, operands);
  }
}

Value Arithmetic::nextHalf(const Number &from, const Number &towards, DType dtype) {
  Number bits = number(toMemory(from, dtype));
  Number grows = (from < towards).equals(from > 0);
  Number next = number(fromMemory(grows.select(bits + 1, bits - 1), dtype));
  Number least = number(fromMemory(bits.like(1), dtype)).apply<math::CopySignOp>(towards);
  Number moved = from.equals(towards).select(towards, from.equals(0).select(least, next));
  return (from.isNan() | towards.isNan()).select(from + towards, moved);
}

Value Arithmetic::applyToIntegers(Function function, DType dtype, ValueRange operands) {
  Number a = number(operands.front());
  Number b = number(operands.back());
  auto bits = static_cast<double>(8 * byteWidth(dtype));
  // The hardware traps on a divisor of 0, and may on -1.
  auto divisor = [&] { return (b.equals(0) | b.equals(-1)).select(b.like(1), b); };
  auto shiftsAllOut = [&] { return (b < 0) | (b > bits - 1); };
  switch (function) {
  case Function::Neg:
    return -a;
  case Function::Abs:
    return a.abs();
  case Function::Not:
    return !a;
  case Function::Add:
    return a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    return a * b;
  case Function::Div:
    return b.equals(-1).select(-a, a / divisor());
  case Function::Rem:
    return a.apply<RemSIOp>(divisor());
  case Function::Min:
    return a.apply<MinSIOp>(b);
  case Function::Max:
    return a.apply<MaxSIOp>(b);
  case Function::Pow:
    return integerPower(a, b, dtype);
  case Function::And:
    return a & b;
  case Function::Or:
    return a | b;
  case Function::Xor:
    return a ^ b;
  case Function::Shl:
    // Selecting the result instead lets LLVM's NVPTX back end cut the amount to 32 bits.
    return shiftsAllOut().select(a.like(0), a) << (b & b.like(bits - 1));
  case Function::Shr:
    return a >> shiftsAllOut().select(b.like(bits - 1), b);
  case Function::Lt:
    return a < b;
  case Function::Le:
    return a <= b;
  default:
    llvm_unreachable("the verifier allows no other function on integers");
  }
}

Value Arithmetic::integerPower(const Number &base, const Number &exponent, DType dtype) {
  Emitter::Values start = emitter.unify({Value(base.like(1)), Value(base), Value(exponent)});
  Emitter::Values end = emitter.loop(8 * byteWidth(dtype), start, [&](auto &&, ValueRange carried) {
    Number power = number(carried[0]);
    Number square = number(carried[1]);
    Number rest = number(carried[2]);
    return Emitter::Values{(rest & 1).equals(0).select(power, power * square), square * square,
                           rest >> 1};
  });
  // The loop is right for a negative exponent where the base is 1 or -1.
  Number vanishes = (exponent < 0) & !base.abs().equals(1);
  return vanishes.select(base.like(0), number(end[0]));
}

Value Arithmetic::callLibrary(Function function, DType dtype, ValueRange operands) {
  std::string name = function == Function::Rem ? "fmod" : stringifyEnum(function).str();
  if (dtype != DType::F64)
    name += "f";
  Emitter::Values vectors = emitter.unify(operands);
  int64_t width = Emitter::widthOf(vectors.front());
  if (width == 1)
    return emitter.callExternal(name, registerType(dtype), vectors);
  return emitter.loop(width, vectors.front(), [&](const Size &lane, ValueRange carried) {
    OpFoldResult position =
        IndexCastOp::create(emitter, emitter.getIndexType(), emitter.evaluate(lane)).getResult();
    auto scalars = llvm::map_to_vector(vectors, [&](Value vector) -> Value {
      return vector::ExtractOp::create(emitter, vector, position);
    });
    Value result = emitter.callExternal(name, registerType(dtype), scalars);
    return Emitter::Values{vector::InsertOp::create(emitter, result, carried[0], position)};
  })[0];
}

Number Arithmetic::sortsBefore(Value a, Value b, DType dtype, bool descending) {
  if (descending)
    std::swap(a, b);
  return number(apply(Function::Lt, dtype, {a, b})) | (number(b).isNan() & !number(a).isNan());
}

Value Arithmetic::identity(Combiner combiner, DType dtype) {
  Type type = registerType(dtype);
  bool isMin = combiner == Combiner::Min;
  if (combiner == Combiner::Sum || combiner == Combiner::Product)
    return number(emitter.zero(type)).like(combiner == Combiner::Product ? 1 : 0);
  if (isFloat(dtype))
    return emitter.real(isMin ? INFINITY : -INFINITY, type);
  if (isUnsigned(dtype))
    return emitter.integer(isMin ? -1 : 0, type);
  int64_t bits = 8 * byteWidth(dtype);
  return emitter.integer(isMin ? llvm::maxIntN(bits) : llvm::minIntN(bits), type);
}

Value Arithmetic::fold(Combiner combiner, DType dtype, Value vector) {
  int64_t width = Emitter::widthOf(vector);
  if (width == 1)
    return vector;
  for (int64_t half = width / 2; half > 1; half /= 2) {
    auto part = [&](int64_t start) {
      return emitter.shuffle(vector, vector, half, [&](int64_t lane) { return start + lane; });
    };
    vector = apply(functionOf(combiner), dtype, {part(0), part(half)});
  }
  auto lane = [&](int64_t number) -> Value {
    return vector::ExtractOp::create(emitter, vector, number);
  };
  return apply(functionOf(combiner), dtype, {lane(0), lane(1)});
}

} // namespace kiln
